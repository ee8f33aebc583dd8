"""Everything that a project needs to run by itself, on loopback, until it is interrupted."""

import math
import os
import signal
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import TYPE_CHECKING, NoReturn

import httpx

from shardline.cluster.local_ray import start_local
from shardline.cluster.services import Services, advertise, sole_provider
from shardline.errors import ClusterError, ConfigError
from shardline.orchestration.lifeline import on_a_lifeline
from shardline.orchestration.login import password_file, read_password
from shardline.orchestration.server import listen, own_server

if TYPE_CHECKING:
    from shardline.orchestration.schedules import Schedules

WATCH_SECONDS = 1
RETRY_SECONDS = 10
SWEEP_SECONDS = 3
_WORKER_SETTINGS = {"PREFECT_WORKER_QUERY_SECONDS": "3", "PREFECT_WORKER_PREFETCH_SECONDS": "3"}

Tell = Callable[[Services | str | ConfigError], None]


def serve(
    root: Path,
    prefect_port: int,
    dashboard_port: int,
    cpus: int | None,
    tell: Tell,
    password: bool = False,
) -> NoReturn:
    """Tells of the services once they are ready, and of each change to the schedules."""
    file = str(password_file()) if password else None
    with (
        sole_provider(root),
        listen(prefect_port, "prefect-port") as listener,
        _reserved(dashboard_port) as release_port,
        own_server(listener, file and read_password(file), full=True) as wait_for_prefect,
        _ray_head(release_port(), cpus) as (ray_address, dashboard),
    ):
        from prefect import get_client

        from shardline.orchestration.schedules import POOL, Schedules

        wait_for_prefect()
        services = Services(
            os.environ["PREFECT_API_URL"], ray_address, dashboard, password_file=file
        )
        with get_client(sync_client=True) as client:
            schedules = Schedules(client, root)
            schedules.create_queue()
            schedules.recover()
            advertise(root, services)
            settings = {
                name: os.environ.get(name, value) for name, value in _WORKER_SETTINGS.items()
            }
            command = [sys.executable, "-m", "prefect", "worker", "start", "--pool", POOL]
            command += [f"--work-queue={queue}" for queue in schedules.queues]
            try:
                with on_a_lifeline(command, settings) as worker:
                    tell(services)
                    _watch(root, schedules, lambda: worker.poll() is None, tell)
            finally:
                with suppress(httpx.HTTPError):
                    schedules.recover()
    raise ClusterError("The Prefect worker ended. Its last words are above.")


def _watch(root: Path, schedules: "Schedules", alive: Callable[[], bool], tell: Tell) -> None:
    """Sync after each change to a config, and now and then for as long as something fails.

    In between, end the runs of commands that were killed.
    """
    from shardline.orchestration.schedules import config_files

    seen, told, retry_at = None, set[str](), math.inf
    sweep_at = 0.0
    while alive():
        if time.monotonic() > sweep_at:
            with suppress(httpx.HTTPError):
                schedules.sweeper.sweep()
            sweep_at = time.monotonic() + SWEEP_SECONDS
        if seen != (seen := _stamps(config_files(root))) or time.monotonic() > retry_at:
            try:
                news = list(schedules.sync())
            except httpx.HTTPError as error:
                news = [ConfigError(f"Prefect failed ({type(error).__name__}). Trying again.")]
            for item in news:
                if str(item) not in told:
                    tell(item)
            told = set(map(str, news))
            failed = any(isinstance(item, ConfigError) for item in news)
            retry_at = time.monotonic() + RETRY_SECONDS if failed else math.inf
        time.sleep(WATCH_SECONDS)


@contextmanager
def _reserved(port: int) -> Iterator[Callable[[], int]]:
    """Holds the dashboard's port, and gives a function that frees it and says which it is."""
    with listen(port, "dashboard-port") as held:
        port = held.getsockname()[1]

        def release() -> int:
            held.close()
            return port

        yield release


@contextmanager
def _ray_head(dashboard_port: int, cpus: int | None) -> Iterator[tuple[str, str]]:
    on_termination = signal.getsignal(signal.SIGTERM)
    try:
        head = start_local(dashboard_port, num_cpus=cpus, log_to_driver=False)
        signal.signal(signal.SIGTERM, on_termination)  # Ray's own would abort the process
        yield head.address_info["gcs_address"], f"http://127.0.0.1:{dashboard_port}"
    finally:
        if ray := sys.modules.get("ray"):
            ray.shutdown()


def _stamps(files: list[Path]) -> dict[Path, int]:
    stamps = {}
    for file in files:
        with suppress(FileNotFoundError):  # an editor is replacing it
            stamps[file] = file.stat().st_ctime_ns
    return stamps
