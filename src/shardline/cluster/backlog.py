"""The units that no task has taken yet, grouped anew whenever the cluster changes its size."""

import math
import time
from collections import deque
from collections.abc import Iterator, Sequence
from itertools import chain

from shardline.cluster.job import Unit
from shardline.cluster.supply import Need, Supply

TASK_BYTES = 8 << 20
TASK_UNITS = 32
TASKS_PER_SLOT = 4
RECOUNT_SECONDS = 1


class Backlog:
    """Hands out groups that suit the `slots` there are now. One that is put back stays as it is."""

    def __init__(self, units: Sequence[Unit], supply: Supply, need: Need) -> None:
        self._supply, self._need = supply, need
        self._growing = supply.can_grow()
        self._fresh = deque([list(units)])
        self._returned: deque[list[Unit]] = deque()
        self._counted_at = -math.inf
        self.slots = 0
        self.follow_cluster()

    def __bool__(self) -> bool:
        return bool(self._returned or self._fresh)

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
            units, on_gpu = list(chain(*self._fresh)), self._need.gpus > 0
            self._fresh = deque(group(units, self.slots, on_gpu=on_gpu, growing=self._growing))


def group(
    units: Sequence[Unit], slots: int, *, on_gpu: bool = False, growing: bool = False
) -> Iterator[list[Unit]]:
    """Units in the groups that tasks take: small ones together, while every slot still gets some.

    Groups shrink toward the end, so that the slots finish together. But Ray ends a worker after
    each GPU task, to free the device, so those take all that they can. On a `growing` cluster the
    first groups are small, to leave work for the nodes to come.
    """
    shares = slots * TASKS_PER_SLOT
    ramp = 1 if growing else math.inf
    some: list[Unit] = []
    size = 0
    for place, unit in enumerate(units):
        some.append(unit)
        size += unit.size
        if on_gpu:
            is_full = len(some) >= len(units) / shares
        else:
            most = min(TASK_UNITS, (len(units) - place) // shares)
            is_full = size >= TASK_BYTES or len(some) >= most
        if is_full or len(some) >= ramp:
            yield some
            some, size, ramp = [], 0, ramp + 1
    if some:
        yield some
