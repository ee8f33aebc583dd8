"""How a project's commands find the servers that `shardline up` runs for it."""

import json
import socket
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import asdict, dataclass
from pathlib import Path
from urllib.parse import urlsplit

from filelock import FileLock, Timeout

from shardline.errors import ConfigError

FILE = ".shardline/up.json"


@dataclass(frozen=True)
class Services:
    prefect_api: str
    ray_address: str
    ray_dashboard: str
    python: str = sys.prefix
    password_file: str | None = None

    def serves(self, prefect_api: str | None) -> bool:
        url = (prefect_api or "").rstrip("/").replace("//localhost:", "//127.0.0.1:")
        return url == self.prefect_api


def find_services(root: Path) -> Services | None:
    """Those of a live `shardline up` in this project and this Python environment."""
    try:
        services = Services(**json.loads((root / FILE).read_bytes()))
        address = urlsplit(f"//{services.ray_address}")
        if services.python != sys.prefix or not _is_held(root):
            return None
        socket.create_connection((address.hostname, address.port or 0), timeout=1).close()
    except (OSError, ValueError, TypeError):
        return None
    return services


@contextmanager
def sole_provider(root: Path) -> Iterator[None]:
    """Holds the project's lock, which the system frees also if this process is killed."""
    (root / FILE).parent.mkdir(exist_ok=True)
    try:
        held = _lock(root).acquire(timeout=1)
    except Timeout:
        raise ConfigError(f"`shardline up` is already running for {root}. Stop it first.") from None
    with held:
        (root / FILE).unlink(missing_ok=True)
        try:
            yield
        finally:
            (root / FILE).unlink(missing_ok=True)


def advertise(root: Path, services: Services) -> None:
    (root / FILE).write_text(json.dumps(asdict(services)))


def _is_held(root: Path) -> bool:
    try:
        with _lock(root).acquire(blocking=False):
            return False
    except Timeout:
        return True


def _lock(root: Path) -> FileLock:
    return FileLock((root / FILE).with_suffix(".lock"))
