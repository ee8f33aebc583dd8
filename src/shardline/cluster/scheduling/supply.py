"""What a cluster can give: now, or once its autoscaler has added nodes.

An autoscaler publishes no list of the nodes that it could add. So the way to find out is to ask for
what is needed, and to see whether it declines.
"""

import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any, TypeVar

from shardline.cluster import private_ray
from shardline.cluster.connection import POLL_SECONDS, Cluster
from shardline.cluster.private_ray import Scaling
from shardline.config import Resources
from shardline.errors import ClusterError

GPU_ONLY = "shardline/gpu-only"
"""A node label. Where it is "true", work that needs no GPU neither runs nor starts a node."""

FIRST_REPORT_SECONDS = 30
ROUNDS_TO_DECLINE = 2  # one may be from before the request, or before a node had joined
QUIET_SECONDS = 3
REMINDER_SECONDS = 60

Say = Callable[[str], None]
T = TypeVar("T")


@dataclass(frozen=True)
class Need:
    """Room for `count` tasks or workers at once. `who` asks, in the words of a message."""

    who: str
    cpus: float
    gpus: float = 0
    memory: float = 0
    count: int = 1

    @classmethod
    def of_task(cls, resources: Resources) -> "Need":
        return cls("a task", resources.cpus, resources.gpus, resources.memory or 0)

    @property
    def each(self) -> dict[str, float]:
        amounts = {"CPU": self.cpus, "GPU": self.gpus, "memory": int(self.memory)}
        return {name: amount for name, amount in amounts.items() if amount}

    @property
    def label_selector(self) -> dict[str, str]:
        return {} if self.gpus else {GPU_ONLY: "!true"}

    @property
    def options(self) -> dict[str, Any]:
        """Those of a Ray task or actor that reserves it."""
        amounts = {"num_cpus": self.cpus, "num_gpus": self.gpus, "memory": int(self.memory) or None}
        return amounts | {"label_selector": self.label_selector}

    def fitting(self, node: Mapping[str, Any]) -> int:
        """How many a node holds, as `ray.nodes` describes it."""
        if not node["Alive"] or (not self.gpus and node["Labels"].get(GPU_ONLY) == "true"):
            return 0
        has = node["Resources"]
        return min(int(has.get(name, 0) / amount + 1e-9) for name, amount in self.each.items())

    def describe(self, amounts: Mapping[str, float]) -> str:
        return ", ".join(
            f"{amounts.get(name, 0) / 2**30:.3g} GiB of memory"
            if name == "memory"
            else f"{amounts.get(name, 0):g} {name}"
            for name in self.each
        )

    def __str__(self) -> str:
        return f"{self.count} × ({self.describe(self.each)})"


class Supply:
    """One stage's dealings with the cluster. Whenever it waits, it will `say` for what."""

    def __init__(self, cluster: Cluster, check_running: Callable[[], None], say: Say) -> None:
        self._cluster, self._ray = cluster, cluster.ray()
        self._check_running, self._say = check_running, say
        self._said = ("", 0.0)

    def slots(self, need: Need) -> int:
        """How many such tasks the live nodes hold at once."""
        return sum(need.fitting(node) for node in self._ray.nodes())

    def can_grow(self) -> bool:
        return bool((report := self._scaling()) and report.can_grow)

    def require(self, need: Need) -> None:
        """Wait until the cluster is large enough, or refuse what it can never give."""
        if self.obtain(need):
            return
        has = need.describe(self._ray.cluster_resources())
        more = ", and its autoscaler has no nodes to add for that" if self.can_grow() else ""
        raise ClusterError(
            f"{need.who} needs {need}, and the cluster has {has} in all{more}. "
            "Ask for less, or use a larger cluster."
        )

    def obtain(self, need: Need) -> bool:
        """Whether the cluster is large enough, after it has grown if it can."""
        if self.slots(need) >= need.count:
            return True
        deadline = time.monotonic() + FIRST_REPORT_SECONDS
        while self._scaling() is None and time.monotonic() < deadline:
            self._pause()
        if not self.can_grow():
            return self.slots(need) >= need.count
        declined_in: set[float] = set()
        with self._request(need) as group:
            while self.slots(need) < need.count:
                report = self.say_waiting(need)
                if group.id.hex() in report.declined and self._is_final(need, report):
                    declined_in.add(report.round)
                else:
                    declined_in.clear()
                if len(declined_in) >= ROUNDS_TO_DECLINE:
                    return False
                self._pause()
        return True

    @contextmanager
    def reserved(self, need: Need) -> Iterator[Any]:
        """A placement group. All or none, or two runs could each hold what the other waits for."""
        self.require(need)
        with self._request(need) as group:
            began = time.monotonic()
            while not group.wait(1):
                self._check_running()
                if time.monotonic() - began > QUIET_SECONDS:
                    self._remind(f"Waiting for {need}, which other work on the cluster holds")
            yield group

    def say_waiting(self, need: Need) -> Scaling:
        """Say that nodes are missing, and what the autoscaler does about it."""
        report = self._scaling() or Scaling(can_grow=False)
        self._remind(f"Waiting for the cluster to add room for {need}{_news(report)}")
        return report

    def _is_final(self, need: Need, report: Scaling) -> bool:
        """An autoscaler at its limit also declines what would fit once other work has ended."""
        free = self._on_a_node(private_ray.free_resources)
        return not report.starting and all(
            need.fitting(node | {"Resources": free.get(node["NodeID"], {})}) == need.fitting(node)
            for node in self._ray.nodes()
        )

    @contextmanager
    def _request(self, need: Need) -> Iterator[Any]:
        group = self._ray.util.placement_group(
            [need.each] * need.count, bundle_label_selector=[need.label_selector] * need.count
        )
        try:
            yield group
        finally:
            self._ray.util.remove_placement_group(group)

    def _scaling(self) -> Scaling | None:
        if self._cluster.is_local():
            return Scaling(can_grow=False)
        return self._on_a_node(private_ray.scaling)

    def _on_a_node(self, function: Callable[[], T]) -> T:
        if self._cluster.own_node():
            return function()
        self._ray.cloudpickle.register_pickle_by_value(private_ray)
        return self._ray.get(self._ray.remote(num_cpus=0)(function).remote())

    def _remind(self, note: str) -> None:
        last, at = self._said
        if note != last or time.monotonic() - at > REMINDER_SECONDS:
            self._said = (note, time.monotonic())
            self._say(note)

    def _pause(self) -> None:
        self._check_running()
        time.sleep(POLL_SECONDS)


def _news(report: Scaling) -> str:
    starting = ", ".join(f"{n} in the group {group}" for group, n in report.starting.items())
    news = f". Nodes starting: {starting}" if starting else ""
    return news + (f". A node failed to start: {report.failure}" if report.failure else "")
