"""The Prefect server that a command talks to: the user's, that of `shardline up`, or its own."""

import os
import socket
import subprocess
import sys
import tempfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import httpx

from shardline.cluster.services import find_services
from shardline.errors import ClusterError, ConfigError

START_SECONDS = 180
STOP_SECONDS = 15

QUIET_PREFECT = {
    "DO_NOT_TRACK": "1",
    "PREFECT_SERVER_ANALYTICS_ENABLED": "false",
    "PREFECT_CLOUD_ENABLE_ORCHESTRATION_TELEMETRY": "false",
}

Wait = Callable[[], None]


@contextmanager
def prefect_server(root: Path) -> Iterator[Wait]:
    """Point Prefect at a server, and give a function that waits until it answers.

    If there is none, an embedded one starts on loopback and ends with the block. Enter this before
    importing Prefect, which reads its settings once.
    """
    if use_existing_server(root):
        yield require_server
    else:
        with own_server(listen(0, "port"), full=False) as wait:
            yield wait


def use_existing_server(root: Path) -> bool:
    """Point Prefect at `PREFECT_API_URL`, or else at `shardline up`, and say if there is either."""
    if url := os.environ.get("PREFECT_API_URL"):
        _point_at(url)
    elif services := find_services(root):
        _point_at(services.prefect_api)
    return bool(os.environ.get("PREFECT_API_URL"))


def listen(port: int, option: str) -> socket.socket:
    try:
        return socket.create_server(("127.0.0.1", port))
    except OSError as error:
        raise ConfigError(
            f"Cannot listen on port {port}: {os.strerror(error.errno or 0)}. Stop what uses it, "
            f"or choose another with --{option}."
        ) from None


@contextmanager
def own_server(listener: socket.socket, *, full: bool) -> Iterator[Wait]:
    """A server on a socket that listens already, so no port is raced for and callers wait in line.

    Only a `full` one has the UI, and runs schedules.
    """
    _point_at(f"http://127.0.0.1:{listener.getsockname()[1]}/api")
    url = os.environ["PREFECT_API_URL"]
    command = [sys.executable, "-P", "-m", f"{__package__}.embedded", str(listener.fileno())]
    with tempfile.TemporaryFile() as log:
        with listener:
            server = subprocess.Popen(
                command + ["--full"] * full,
                pass_fds=[listener.fileno()],
                stdin=subprocess.PIPE,
                stdout=log,
                stderr=log,
                start_new_session=True,  # Ctrl-C must leave it up until the last state is recorded
            )

        def wait() -> None:
            try:
                httpx.get(f"{url}/health", timeout=START_SECONDS).raise_for_status()
            except httpx.HTTPError:
                log.seek(0)
                last_words = log.read().decode(errors="replace")[-2000:]
                raise ClusterError(
                    f"The Prefect server does not answer. It said:\n{last_words}"
                ) from None

        try:
            yield wait
        finally:
            _stop(server)


def require_server() -> None:
    from prefect import get_client

    with get_client(sync_client=True) as client:
        if error := client.api_healthcheck():
            address = client.api_url.copy_with(userinfo=b"")
            raise ClusterError(
                f"The Prefect server at {address} does not answer ({type(error).__name__}). "
                "Start it, or unset PREFECT_API_URL to use an embedded one."
            )


def _point_at(url: str) -> None:
    for name, value in QUIET_PREFECT.items():
        os.environ.setdefault(name, value)
    os.environ["PREFECT_API_URL"] = url
    os.environ["no_proxy"] = ",".join(filter(None, [os.environ.get("no_proxy"), "127.0.0.1"]))


def _stop(server: subprocess.Popen[bytes]) -> None:
    try:
        if "prefect.events.worker" in sys.modules and server.poll() is None:
            _send_the_rest()
        with suppress(subprocess.TimeoutExpired):
            server.communicate(timeout=STOP_SECONDS)  # closing its input is the signal
    finally:
        server.kill()
        server.wait()


def _send_the_rest() -> None:
    """Task runs and logs are sent in the background, and would be lost with the server."""
    from prefect.events.worker import EventsWorker
    from prefect.logging.handlers import APILogWorker

    APILogWorker.drain_all(timeout=STOP_SECONDS)
    EventsWorker.drain_all(timeout=STOP_SECONDS)
