"""The units that no task has taken yet, grouped anew whenever the cluster changes its size."""

import math
import time
from collections import deque
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import chain

from shardline.cluster.job import Unit
from shardline.cluster.scheduling.supply import Need, Supply

TASK_BYTES = 8 << 20
TASK_UNITS = 32
TASKS_PER_SLOT = 4
PROMPT_TASKS_PER_SLOT = 32
RECOUNT_SECONDS = 1


@dataclass(frozen=True)
class Pace:
    """A task gives its results all at once, so those of a job that `is_prompt` take fewer units.

    One that `gives_way` queues few tasks, as those of other jobs would have to wait behind them.
    """

    is_prompt: bool = False
    gives_way: bool = False


class Backlog:
    """Hands out groups that suit the `slots` there are now. One that is put back stays as it is."""

    def __init__(
        self, units: Sequence[Unit], supply: Supply, need: Need, pace: Pace | None = None
    ) -> None:
        self._supply, self._need, self._pace = supply, need, pace or Pace()
        self._growing = supply.can_grow()
        self._fresh = deque([list(units)])
        self._returned: deque[list[Unit]] = deque()
        self._counted_at = -math.inf
        self.slots = 0
        self.follow_cluster()

    def __len__(self) -> int:
        return len(self._returned) + len(self._fresh)

    @property
    def most_tasks(self) -> int:
        """More tasks than slots keep the workers busy, and tell an autoscaler to grow."""
        is_modest = self._pace.gives_way and not self._growing
        return self.slots + (self.slots // 4 + 1 if is_modest else self.slots + 2)

    @property
    def most_workers(self) -> int:
        return self.most_tasks if self._growing else self.slots

    @property
    def next(self) -> list[Unit]:
        return (self._returned or self._fresh)[0]

    def take(self) -> list[Unit]:
        return (self._returned or self._fresh).popleft()

    def put_back(self, some: list[Unit]) -> None:
        self._returned.appendleft(some)

    def follow_cluster(self) -> None:
        if time.monotonic() - self._counted_at < RECOUNT_SECONDS:
            return
        if not (slots := self._supply.slots(self._need)):  # its nodes were lost
            self._supply.say_waiting(self._need)
        self._counted_at = time.monotonic()
        if max(1, slots) != self.slots:
            self.slots = max(1, slots)
            per_slot = PROMPT_TASKS_PER_SLOT if self._pace.is_prompt else TASKS_PER_SLOT
            units, shares = list(chain(*self._fresh)), self.slots * per_slot
            self._fresh = deque(group(units, shares, growing=self._growing))


def group(units: Sequence[Unit], shares: int, *, growing: bool = False) -> Iterator[list[Unit]]:
    """Units in the groups that tasks take: small ones together, up to a share of what is left.

    So groups shrink toward the end, and the slots finish together. On a `growing` cluster the first
    groups are small too, to leave work for the nodes to come.
    """
    ramp = 1 if growing else math.inf
    some: list[Unit] = []
    size = 0
    for place, unit in enumerate(units):
        some.append(unit)
        size += unit.size
        if size >= TASK_BYTES or len(some) >= min(TASK_UNITS, ramp, (len(units) - place) // shares):
            yield some
            some, size, ramp = [], 0, ramp + 1
    if some:
        yield some
