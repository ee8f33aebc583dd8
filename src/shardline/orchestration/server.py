"""The Prefect server that a command talks to: the user's, or else one of its own."""

import os
import socket
import subprocess
import sys
import tempfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager

import httpx

from shardline.errors import ClusterError

START_SECONDS = 180
STOP_SECONDS = 15

QUIET_PREFECT = {
    "DO_NOT_TRACK": "1",
    "PREFECT_SERVER_ANALYTICS_ENABLED": "false",
    "PREFECT_CLOUD_ENABLE_ORCHESTRATION_TELEMETRY": "false",
}


@contextmanager
def prefect_server() -> Iterator[Callable[[], None]]:
    """Point Prefect at a server, and give a function that waits until it answers.

    Unless `PREFECT_API_URL` is set, an embedded one starts on loopback and ends with the block.
    Enter this before importing Prefect, which reads its settings once.
    """
    for name, value in QUIET_PREFECT.items():
        os.environ.setdefault(name, value)
    if os.environ.get("PREFECT_API_URL"):
        yield _require_given_server
        return
    # The socket listens from now on, so no port is raced for and early callers wait in line.
    with socket.create_server(("127.0.0.1", 0)) as listener, tempfile.TemporaryFile() as log:
        url = f"http://127.0.0.1:{listener.getsockname()[1]}/api"
        server = subprocess.Popen(
            [sys.executable, "-P", "-m", f"{__package__}.embedded", str(listener.fileno())],
            pass_fds=[listener.fileno()],
            stdin=subprocess.PIPE,
            stdout=log,
            stderr=log,
            start_new_session=True,  # Ctrl-C must leave it up until the run's state is recorded
        )
        listener.close()
        os.environ["PREFECT_API_URL"] = url
        os.environ["no_proxy"] = ",".join(filter(None, [os.environ.get("no_proxy"), "127.0.0.1"]))

        def wait() -> None:
            try:
                httpx.get(f"{url}/health", timeout=START_SECONDS).raise_for_status()
            except httpx.HTTPError:
                log.seek(0)
                last_words = log.read().decode(errors="replace")[-2000:]
                raise ClusterError(
                    f"The embedded Prefect server did not start. It said:\n{last_words}"
                ) from None

        try:
            yield wait
        finally:
            _stop(server)


def _require_given_server() -> None:
    from prefect import get_client

    with get_client(sync_client=True) as client:
        if error := client.api_healthcheck():
            address = client.api_url.copy_with(userinfo=b"")
            raise ClusterError(
                f"The Prefect server at {address} does not answer ({type(error).__name__}). "
                "Start it, or unset PREFECT_API_URL to use an embedded one."
            )


def _stop(server: subprocess.Popen[bytes]) -> None:
    try:
        if "prefect.events.worker" in sys.modules and server.poll() is None:
            _send_the_rest()
        server.communicate(timeout=STOP_SECONDS)  # closing its input is the signal
    except subprocess.TimeoutExpired:
        pass
    finally:
        server.kill()
        server.wait()


def _send_the_rest() -> None:
    """Task runs and logs are sent in the background, and would be lost with the server."""
    from prefect.events.worker import EventsWorker
    from prefect.logging.handlers import APILogWorker

    APILogWorker.drain_all(timeout=STOP_SECONDS)
    EventsWorker.drain_all(timeout=STOP_SECONDS)
