"""Starts a Ray on this machine that keeps to loopback and contacts nothing outside."""

import atexit
import logging
import os
import shutil
import tempfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

QUIET_RAY = {
    "RAY_USAGE_STATS_ENABLED": "0",
    "RAY_ENABLE_UV_RUN_RUNTIME_ENV": "0",  # under `uv run`, Ray would build a new environment
    "RAY_ACCEL_ENV_VAR_OVERRIDE_ON_ZERO": "1",  # a task that reserved no GPU sees none
}


def import_ray(*, loopback: bool) -> Any:
    os.environ.update(QUIET_RAY)
    if loopback:
        os.environ["RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER"] = "0"
    import ray
    from ray._private import ray_constants

    if loopback:
        ray_constants.ENABLE_RAY_CLUSTER = False  # in case Ray was imported before this call
    return ray


def start_local(dashboard_port: int | None = None, **options: Any) -> Any:
    """`ray.init`, with a dashboard if a port is given. Ray's processes end with this thread.

    The dashboard's process asks the cloud metadata addresses where it runs, even with usage
    statistics and the dashboard off, unless its home folder holds `ray_bootstrap_config.yaml`.
    Ray has no option for that, so the process is either left out or given such a home.
    """
    ray = import_ray(loopback=True)
    from ray._private.node import Node

    start = Node.start_api_server

    def start_dashboard(node: Any, **keywords: Any) -> None:
        # The agent that takes jobs has one fixed port, which another Ray on this machine may hold.
        node._ray_params.dashboard_agent_listen_port = 0
        if dashboard_port is not None:
            with _home_of_a_configured_cluster():
                start(node, **keywords)

    with _replaced(Node, "start_api_server", start_dashboard):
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


@contextmanager
def _replaced(owner: type, name: str, method: Callable[..., None]) -> Iterator[None]:
    original = getattr(owner, name)
    setattr(owner, name, method)
    try:
        yield
    finally:
        setattr(owner, name, original)
