"""The row at each position of an epoch, for every kind of shuffle. Nothing here touches data.

The shards are dealt into groups, which follow one another; without `shards_at_once` there is one.
A group's rows are permuted as a whole or, with `window`, in two moves: short runs of neighbouring
rows are shuffled, and then the rows inside each window of that line of runs.
"""

import functools
from dataclasses import dataclass

import numpy as np

from shardline.feed.order.schedule import Indices, Permutation

RUNS_PER_WINDOW = 512  # enough that a batch seldom draws twice on one run

_SHARDS, _GROUP, _RUNS, _TURN, _WINDOW, _BATCHES = range(6)  # keep the random streams apart
_permutation = functools.lru_cache(maxsize=16)(Permutation)


@dataclass(frozen=True)
class Order:
    """All the options, beside those of the `Schedule`, that say which rows make which batch."""

    shuffle: bool
    seed: int
    window: int | None
    shards_at_once: int | None
    bucket_by: str | None


class EpochOrder:
    """One epoch's order over shards of `shard_rows` rows each."""

    def __init__(self, order: Order, shard_rows: Indices, epoch: int) -> None:
        self._order = order
        self._epoch = epoch
        shards = np.flatnonzero(shard_rows)
        if order.shuffle and order.shards_at_once:
            shards = shards[self._permuted(len(shards), _SHARDS)(np.arange(len(shards)))]
        self._shards = shards
        self._at_once = min(order.shards_at_once or len(shards), len(shards))
        # The shards laid end to end in this epoch's order, and how far each has moved.
        self._starts = np.append(0, np.cumsum(shard_rows[shards]))
        self._shifts = (np.cumsum(shard_rows) - shard_rows)[shards] - self._starts[:-1]
        self._bounds = np.append(self._starts[: -1 : self._at_once], self._starts[-1])

    def group_at(self, position: int) -> int:
        """The group that holds `position`; past the end, the number of groups."""
        return int(np.searchsorted(self._bounds, position, side="right")) - 1

    def shards_of(self, first_group: int, last_group: int) -> list[int]:
        return self._shards[first_group * self._at_once : (last_group + 1) * self._at_once].tolist()

    def positions_of(self, group: int) -> range:
        return range(*self._bounds[group : group + 2].tolist())

    def mixed_with(self, position: int) -> range:
        """The positions of the window, or else the group, that holds `position`."""
        group = self.positions_of(self.group_at(position))
        size = self._order.window or len(group)
        return group[(position - group.start) // size * size :][:size]

    def rows_at(self, positions: Indices) -> Indices:
        if not self._order.shuffle:
            return positions
        if not (self._order.window or self._order.shards_at_once):
            return _permutation(int(self._starts[-1]), self._epoch, self._order.seed)(positions)
        places = np.empty_like(positions)
        position, last = int(positions.min()), int(positions.max())
        while position <= last:
            mixed = self.mixed_with(position)
            inside = (positions >= mixed.start) & (positions < mixed.stop)
            places[inside] = self._places(mixed, positions[inside])
            position = mixed.stop
        return places + self._shifts[np.searchsorted(self._starts, places, side="right") - 1]

    def bucketed(self, rows: Indices, lengths: Indices, batch_size: int, step: int) -> Indices:
        """`rows`, which begin at `step`, regrouped into batches of similar length.

        A last partial batch stays as it is, or the rows that are dropped would be the longest.
        """
        count = len(rows) // batch_size
        whole = count * batch_size
        batches = np.argsort(lengths[:whole], kind="stable").reshape(count, batch_size)
        batches.sort(axis=1)  # so that no rank always gets the short end
        if self._order.shuffle:
            batches = batches[self._permuted(count, _BATCHES, step)(np.arange(count))]
        return np.append(rows[batches], rows[whole:])

    def _places(self, mixed: range, positions: Indices) -> Indices:
        """Where the rows at `positions`, all in `mixed`, lie among the shards laid end to end."""
        window = self._order.window
        within = self._permuted(len(mixed), _WINDOW if window else _GROUP, mixed.start)
        places = mixed.start + within(positions - mixed.start)
        if window is None:
            return places
        group = self.group_at(mixed.start)
        start, size = self.positions_of(group).start, len(self.positions_of(group))
        length = max(1, min(window, size) // RUNS_PER_WINDOW)
        run, offset = np.divmod(places - start, length)
        whole = run < size // length
        run[whole] = self._permuted(size // length, _RUNS, group)(run[whole])
        # A random turn moves the cuts between runs, and the short last run, in each epoch.
        turn = self._permuted(size, _TURN, group)(np.zeros(1, np.int64))
        return start + (run * length + offset + turn) % size

    def _permuted(self, size: int, stream: int, index: int = 0) -> Permutation:
        return _permutation(size, stream, self._epoch, index, self._order.seed)
