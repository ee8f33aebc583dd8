"""Starts a Ray on this machine that keeps to loopback and contacts nothing outside."""

import atexit
import logging
import os
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from shardline.cluster import private_ray

QUIET_RAY = {
    "RAY_USAGE_STATS_ENABLED": "0",
    "RAY_ENABLE_UV_RUN_RUNTIME_ENV": "0",  # under `uv run`, Ray would build a new environment
}


def import_ray(*, loopback: bool) -> Any:
    os.environ.update(QUIET_RAY)
    if loopback:
        os.environ["RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER"] = "0"
    import ray

    if loopback:
        private_ray.keep_to_loopback()
    return ray


def start_local(dashboard_port: int | None = None, **options: Any) -> Any:
    """`ray.init`, with a dashboard if a port is given. Ray's processes end with this thread.

    The dashboard's process asks the cloud metadata addresses where it runs, even with usage
    statistics and the dashboard off, unless its home folder holds `ray_bootstrap_config.yaml`.
    Ray has no option for that, so the process is either left out or given such a home.
    """
    ray = import_ray(loopback=True)
    with private_ray.starting_head(
        None if dashboard_port is None else _home_of_a_configured_cluster
    ):
        return ray.init(
            "local",
            include_dashboard=dashboard_port is not None,
            dashboard_host="127.0.0.1",
            dashboard_port=dashboard_port,
            logging_level=logging.ERROR,
            **options,
        )


@contextmanager
def _home_of_a_configured_cluster() -> Iterator[None]:
    home = Path(tempfile.mkdtemp(prefix="shardline-ray-"))
    atexit.register(shutil.rmtree, home, ignore_errors=True)
    (home / "ray_bootstrap_config.yaml").write_text("{}")
    (home / ".ray").symlink_to(Path.home() / ".ray")  # where the authentication token is
    real = Path.home()
    os.environ["HOME"] = str(home)
    try:
        yield
    finally:
        os.environ["HOME"] = str(real)
