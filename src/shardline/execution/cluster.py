"""The connection to Ray: made at most once per process, and only when there is work."""

import logging
import sys
import threading
from collections.abc import Iterator, Mapping
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from shardline.errors import ClusterError
from shardline.execution.local_ray import import_ray, start_local
from shardline.execution.services import find_services

LOCAL, INLINE = "local", "inline"


class Cluster:
    """A Ray at an address, or a local one: that of `shardline up`, or else one for this run.

    A Ray that the caller has connected to is used as it is.
    """

    def __init__(self, address: str, root: Path) -> None:
        self.address = address
        self.services = find_services(root) if address == LOCAL else None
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
        ray = import_ray(loopback=self.address == LOCAL)
        address = self.services.ray_address if self.services else self.address
        try:
            if address == LOCAL:
                start_local()
            else:
                ray.init(address, logging_level=logging.ERROR)
        except Exception as error:
            ray.shutdown()
            raise ClusterError(f"Cannot use the Ray cluster {self.address!r}: {error}") from None
        return True


_open: dict[str, Cluster] = {}


@contextmanager
def open_cluster(address: str, root: Path) -> Iterator[Cluster]:
    """The cluster at `address`. A block inside another shares its connection."""
    if address in _open:
        yield _open[address]
        return
    cluster = _open[address] = Cluster(address, root)
    try:
        yield cluster
    finally:
        del _open[address]
        cluster.close()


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
