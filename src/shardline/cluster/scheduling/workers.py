"""What a job's calls run in: plain Ray tasks, or for a GPU, actors that stay from call to call.

Ray ends the process of a GPU task after each task, to free the device. As a task, every call would
load its model again.
"""

import threading
import time
import uuid
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import cached_property, partial
from typing import Any, Self

from shardline.cluster.connection import DIED, Cluster, WorkerDiedError, result_of
from shardline.cluster.scheduling.backlog import Backlog
from shardline.cluster.scheduling.supply import Need
from shardline.cluster.shipping import probe

GRACE_SECONDS = 1
IDLE_SECONDS = 60
NODE_ID = "ray.io/node-id"

Options = dict[str, Any]
Send = Callable[[frozenset[str], bytes, Any], Any]
"""Takes the arguments of `if_admitted`, and gives the reference to its result."""


def task_function(cluster: Cluster) -> Any:
    """What all of a run's `Tasks` call.

    Ray runs the tasks of one function in turn. But it can leave a second function's tasks waiting
    for as long as the first has any. Its own retries would count a whole task's deaths, whatever it
    got done.
    """
    return cluster.ray().remote(max_retries=0)(probe.if_admitted)


class Tasks:
    """A task for each call. Ray queues those that it has no room for."""

    def __init__(self, cluster: Cluster, function: Any, need: Need, name: str) -> None:
        self._ray, self._function = cluster.ray(), function
        self._options = need.options | {"name": name}

    def vacancy(self, waiting: Backlog, options: Options, *, is_new: bool) -> Send | None:
        """Where to send the next of the `waiting` calls. With `is_new`, to an unused process."""
        if is_new:  # no worker has this environment yet
            unique = {"env_vars": {"SHARDLINE_TRY": uuid.uuid4().hex}}
            options = options | {"runtime_env": options.get("runtime_env", {}) | unique}
        return self._function.options(**self._options, **options).remote

    def result(self, reference: Any) -> Any:
        return result_of(self._ray, reference)

    def cancel(self, references: list[Any]) -> None:
        for reference in _slow(self._ray, references):
            self._ray.cancel(reference, force=True)


@dataclass(eq=False)
class _Member:
    actor: Any
    options: Options
    start: Any  # the reference to wait for, until it has started
    is_used: bool = False
    is_busy: bool = False
    idle_since: float = field(default_factory=time.monotonic)


class Crew:
    """The same on actors, which several threads may share.

    An actor gets one call at a time, and none before it has started, as it may never find room.
    There are as many as tasks of that `need` would fit, but each reserves only what is `held`.
    """

    def __init__(self, cluster: Cluster, need: Need, held: Need | None = None) -> None:
        self._cluster, self.need, self.held = cluster, need, held or need
        self._lock = threading.RLock()
        self._users = 0
        self._members: list[_Member] = []
        self._calls: dict[Any, _Member] = {}

    @contextmanager
    def kept(self) -> Iterator[Self]:
        """The last such block to end dismisses the actors."""
        with self._lock:
            self._users += 1
        try:
            yield self
        finally:
            with self._lock:
                self._users -= 1
                if not self._users:
                    self._dismiss(self._members)

    def vacancy(self, waiting: Backlog, options: Options, *, is_new: bool) -> Send | None:
        """If no actor is free, more are asked for."""
        with self._lock:
            self.review()
            self._dismiss(member for member in self._idle() if member.options != options)
            for member in self._idle():
                if not (is_new and member.is_used):
                    member.is_busy = member.is_used = True
                    return partial(self._send, member)
            if len(self._members) >= waiting.most_workers:
                self._dismiss(self._idle()[:1])  # to make room for a new one
            unserved = len(waiting) - sum(member.start is not None for member in self._members)
            for _ in range(min(unserved, waiting.most_workers - len(self._members))):
                actor = self._class.options(**options, label_selector=self._labels()).remote()
                self._members.append(_Member(actor, options, actor.if_admitted.remote((), b"")))
            return None

    def review(self, patience: float = IDLE_SECONDS) -> None:
        """Note which actors have started, and dismiss those idle for over `patience` seconds."""
        with self._lock:
            now = time.monotonic()
            for member in self._members:
                if member.start is not None and self._ray.wait([member.start], timeout=0)[0]:
                    member.start, member.idle_since = None, now
            self._dismiss(m for m in self._idle() if now - m.idle_since > patience)

    def leaves_room_for(self, other: Need) -> bool:
        """Whether some node could run such a task beside as many actors as it holds."""

        def beside(node: dict[str, Any]) -> dict[str, Any]:
            count, held = self.need.fitting(node), self.held.each
            left = {
                name: has - count * held.get(name, 0) for name, has in node["Resources"].items()
            }
            return node | {"Resources": left}

        return any(other.fitting(beside(node)) for node in self._ray.nodes())

    def result(self, reference: Any) -> Any:
        member = self._calls.pop(reference)
        try:
            result = result_of(self._ray, reference)
        except Exception as error:
            self._dismiss([member])
            if isinstance(error, self._ray.exceptions.RayActorError):
                raise WorkerDiedError(DIED) from None
            raise
        member.idle_since, member.is_busy = time.monotonic(), False
        return result

    def cancel(self, references: list[Any]) -> None:
        _slow(self._ray, references)
        self._dismiss(map(self._calls.pop, references))

    @property
    def _ray(self) -> Any:
        return self._cluster.ray()

    @cached_property
    def _class(self) -> Any:
        return self._ray.remote(**self.held.options)(probe.Worker)

    def _labels(self) -> dict[str, str]:
        """These keep an actor off the nodes that have what it holds, but not all that it needs."""
        nodes = self._ray.nodes()
        unfit = [n["NodeID"] for n in nodes if self.held.fitting(n) and not self.need.fitting(n)]
        return {NODE_ID: f"!in({','.join(unfit)})"} if unfit else {}

    def _idle(self) -> list[_Member]:
        return [member for member in self._members if member.start is None and not member.is_busy]

    def _send(self, member: _Member, *arguments: Any) -> Any:
        self._calls[reference := member.actor.if_admitted.remote(*arguments)] = member
        return reference

    def _dismiss(self, members: Iterable[_Member]) -> None:
        with self._lock:
            for member in list(members):
                self._members.remove(member)
                self._ray.kill(member.actor)


def _slow(ray: Any, references: list[Any]) -> list[Any]:
    """Quick calls are let finish: Ray can abort a driver that cancels one just as it returns."""
    if not references:
        return []
    return ray.wait(references, num_returns=len(references), timeout=GRACE_SECONDS)[1]
