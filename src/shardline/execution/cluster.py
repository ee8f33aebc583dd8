"""The connection to Ray: made at most once per process, and only when there is work."""

import logging
import os
import sys
import threading
from collections.abc import Iterator, Mapping
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager
from typing import Any

from shardline.errors import ClusterError

LOCAL, INLINE = "local", "inline"

QUIET_RAY = {
    "RAY_USAGE_STATS_ENABLED": "0",
    "RAY_ENABLE_UV_RUN_RUNTIME_ENV": "0",  # under `uv run`, Ray would build a new environment
    "RAY_ACCEL_ENV_VAR_OVERRIDE_ON_ZERO": "1",  # a task that reserved no GPU sees none
}
LOOPBACK_RAY = {"RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0"}


class Cluster:
    """An embedded Ray, or one at an address. A Ray that the caller has started is used as it is."""

    def __init__(self, address: str) -> None:
        self.address = address
        # Ray's processes end with the thread that started them, so this one outlives the run.
        self._thread = ThreadPoolExecutor(1, "ray")
        self._lock = threading.Lock()
        self._started: Future[bool] | None = None

    def start(self) -> Future[bool]:
        """Begin to connect, and return at once."""
        with self._lock:
            self._started = self._started or self._thread.submit(self._connect)
            return self._started

    def ray(self) -> Any:
        """The `ray` module, connected."""
        self.start().result()
        return sys.modules["ray"]

    def close(self) -> None:
        if self._started and not self._started.exception() and self._started.result():
            self._thread.submit(sys.modules["ray"].shutdown).result()
        self._thread.shutdown()

    def capacity(self, needs: Mapping[str, float]) -> int:
        """How many tasks with these needs the live nodes hold at once."""
        nodes = (node["Resources"] for node in self.ray().nodes() if node["Alive"])
        return sum(_fitting(needs, node) for node in nodes)

    def require(self, needs: Mapping[str, float], count: int, who: str) -> None:
        """Refuse what the cluster can never give, even after it has scaled up."""
        if self.capacity(needs) >= count or self.capacity_at_most(needs) >= count:
            return
        has = self.ray().cluster_resources()
        raise ClusterError(
            f"{who} needs {count} × ({_amounts(needs, needs)}), and the cluster has "
            f"{_amounts(needs, has)} in all. Ask for less, or use a larger cluster."
        )

    def capacity_at_most(self, needs: Mapping[str, float]) -> float:
        """How many such tasks an autoscaling cluster could come to hold; 0 for a fixed one."""
        scaling = self.ray()._private.state.state.get_cluster_config()
        return sum(
            fitting * (group.max_count if group.max_count >= 0 else float("inf"))
            for group in (scaling.node_group_configs if scaling else ())
            if (fitting := _fitting(needs, group.resources))
        )

    def _connect(self) -> bool:
        """Connect, and say whether the connection is ours to end."""
        if "ray" in sys.modules and sys.modules["ray"].is_initialized():
            return False
        os.environ.update(QUIET_RAY | (LOOPBACK_RAY if self.address == LOCAL else {}))
        import ray

        options: dict[str, Any] = {"address": self.address, "logging_level": logging.ERROR}
        try:
            if self.address == LOCAL:
                with _nothing_outside():
                    ray.init(include_dashboard=False, **options)
            else:
                ray.init(**options)
        except Exception as error:
            ray.shutdown()
            raise ClusterError(f"Cannot use the Ray cluster {self.address!r}: {error}") from None
        return True


_open: dict[str, Cluster] = {}


@contextmanager
def open_cluster(address: str) -> Iterator[Cluster]:
    """The cluster at `address`. A block inside another shares its connection."""
    if address in _open:
        yield _open[address]
        return
    cluster = _open[address] = Cluster(address)
    try:
        yield cluster
    finally:
        del _open[address]
        cluster.close()


@contextmanager
def _nothing_outside() -> Iterator[None]:
    """Make a Ray that starts inside bind to loopback and skip its usage process.

    That process asks the cloud metadata addresses where it runs, even with usage statistics and
    the dashboard off, and Ray has no option for it.
    """
    from ray._private import ray_constants
    from ray._private.node import Node

    ray_constants.ENABLE_RAY_CLUSTER = False  # in case Ray was imported before its variable was set
    start_api_server = Node.start_api_server
    Node.start_api_server = lambda *_, **__: None  # type: ignore[method-assign]
    try:
        yield
    finally:
        Node.start_api_server = start_api_server  # type: ignore[method-assign]


def _fitting(needs: Mapping[str, float], node: Mapping[str, float]) -> int:
    return min(int(node.get(name, 0) / amount + 1e-9) for name, amount in needs.items() if amount)


def _amounts(names: Mapping[str, float], amounts: Mapping[str, float]) -> str:
    return ", ".join(
        f"{amounts.get(name, 0) / 2**30:.3g} GiB of memory"
        if name == "memory"
        else f"{amounts.get(name, 0):g} {name}"
        for name, needed in names.items()
        if needed
    )
