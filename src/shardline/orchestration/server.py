"""The Prefect server that a command talks to: the user's, that of `shardline up`, or its own."""

import os
import socket
import subprocess
import sys
import tempfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from shardline.cluster.services import Services, find_services
from shardline.errors import ClusterError, ConfigError
from shardline.orchestration.login import configured_url, read_password

START_SECONDS = 180
STOP_SECONDS = 15

QUIET_PREFECT = {
    "DO_NOT_TRACK": "1",
    "PREFECT_SERVER_ANALYTICS_ENABLED": "false",
    "PREFECT_CLOUD_ENABLE_ORCHESTRATION_TELEMETRY": "false",
}

Wait = Callable[[], None]


@contextmanager
def prefect_server(root: Path, password: str | None = None) -> Iterator[Wait]:
    """Point Prefect at a server, and give a function that waits until it answers.

    If there is none, an embedded one with this password starts on loopback and ends with the block.
    """
    if use_existing_server(root):
        yield require_server
    else:
        with own_server(listen(0, "port"), password, full=False) as wait:
            yield wait


def existing_server(up: Services | None) -> str | None:
    """`PREFECT_API_URL`, or else the API of `shardline up`, or else that of Prefect's profile."""
    _keep_quiet()
    return os.environ.get("PREFECT_API_URL") or (up.prefect_api if up else configured_url())


def use_existing_server(root: Path) -> bool:
    """Point Prefect at the existing server, and say if there is one."""
    up = find_services(root)
    if url := existing_server(up):
        file = up.password_file if up and up.serves(url) else None
        _point_at(url, read_password(file) if file else None)
    return bool(url)


def listen(port: int, option: str) -> socket.socket:
    try:
        return socket.create_server(("127.0.0.1", port))
    except OSError as error:
        raise ConfigError(
            f"Cannot listen on port {port}: {os.strerror(error.errno or 0)}. Stop what uses it, "
            f"or choose another with --{option}."
        ) from None


@contextmanager
def own_server(listener: socket.socket, password: str | None, *, full: bool) -> Iterator[Wait]:
    """A server on a socket that listens already, so no port is raced for and callers wait in line.

    Only a `full` one has the UI, and runs schedules.
    """
    _point_at(f"http://127.0.0.1:{listener.getsockname()[1]}/api", password)
    url = os.environ["PREFECT_API_URL"]
    command = [sys.executable, "-P", "-m", f"{__package__}.embedded", str(listener.fileno())]
    with tempfile.TemporaryFile() as log:
        with listener:
            server = subprocess.Popen(
                command + ["--full"] * full,
                env=os.environ | ({"PREFECT_SERVER_API_AUTH_STRING": password} if password else {}),
                pass_fds=[listener.fileno()],
                stdin=subprocess.PIPE,
                stdout=log,
                stderr=log,
                start_new_session=True,  # Ctrl-C must leave it up until the last state is recorded
            )

        def wait() -> None:
            import httpx

            try:
                httpx.get(f"{url}/health", timeout=START_SECONDS).raise_for_status()
            except httpx.HTTPError:
                log.seek(0)
                last_words = log.read().decode(errors="replace")[-2000:].strip()
                said = last_words and f" It said:\n{last_words}"
                raise ClusterError(f"The Prefect server does not answer.{said}") from None

        try:
            yield wait
        finally:
            _stop(server)


def require_server() -> None:
    """Asks for something that needs a login. Prefect's health check answers anyone."""
    import httpx
    from prefect import get_client

    try:
        client = get_client(sync_client=True)
    except ValueError as error:
        raise ClusterError(f"Cannot use Prefect's settings: {error}") from None
    server = f"The Prefect server at {client.api_url.copy_with(userinfo=b'')}"
    with client:
        try:
            client.read_flows(limit=1)
        except (httpx.HTTPError, ValueError) as error:
            raise ClusterError(f"{server} {_trouble(error)}") from None


def _trouble(error: Exception) -> str:
    import httpx

    status = error.response.status_code if isinstance(error, httpx.HTTPStatusError) else None
    if status in (401, 403):
        return (
            f"refuses the password or key ({status}). Set PREFECT_API_AUTH_STRING to its "
            "user:password, or for Prefect Cloud set PREFECT_API_KEY or run `prefect cloud login`."
        )
    return (
        f"does not answer ({status or type(error).__name__}). Start it, or correct its address. "
        "To use an embedded one, unset PREFECT_API_URL, also in Prefect's profile "
        "(see `prefect config view`)."
    )


def _keep_quiet() -> None:
    for name, value in QUIET_PREFECT.items():
        os.environ.setdefault(name, value)


def _point_at(url: str, password: str | None) -> None:
    _keep_quiet()
    os.environ["PREFECT_API_URL"] = url
    if password:
        os.environ["PREFECT_API_AUTH_STRING"] = password
    os.environ["no_proxy"] = ",".join(filter(None, [os.environ.get("no_proxy"), "127.0.0.1"]))
    if context := sys.modules.get("prefect.context"):  # it read its settings when it was imported
        context.refresh_global_settings_context()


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
