"""Starts a Ray on this machine that keeps to loopback and contacts nothing outside."""

import atexit
import logging
import os
import secrets
import shutil
import sys
import tempfile
import time
import warnings
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from shardline.cluster import private_ray

OUTPUT_SECONDS = 0.5
QUIET_RAY = {
    "RAY_USAGE_STATS_ENABLED": "0",
    "RAY_ENABLE_UV_RUN_RUNTIME_ENV": "0",  # under `uv run`, Ray would build a new environment
}


def import_ray(*, loopback: bool) -> Any:
    os.environ.update(QUIET_RAY)
    if loopback:
        os.environ["RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER"] = "0"
    logging.getLogger("ray.widgets").setLevel(logging.WARNING)  # it asks for ipywidgets
    warnings.filterwarnings("ignore", "IProgress not found")  # and so does the tqdm that it loads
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
    _make_token()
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


def stop_local() -> None:
    """What the last tasks printed is still on its way, and would be lost."""
    if private_ray.workers_have_printed():
        time.sleep(OUTPUT_SECONDS)
    sys.modules["ray"].shutdown()


def _make_token() -> None:
    """The file that Ray would make on a machine's first run, with a line that asks for nothing."""
    file = Path.home() / ".ray" / "auth_token"
    with suppress(OSError):  # another run was quicker, or Ray will say what is wrong
        if not (file.exists() or {"RAY_AUTH_TOKEN", "RAY_AUTH_TOKEN_PATH"} & os.environ.keys()):
            file.parent.mkdir(0o700, exist_ok=True)
            with tempfile.NamedTemporaryFile("w", dir=file.parent) as new:
                new.write(secrets.token_hex(32))
                new.flush()
                os.link(new.name, file)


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
