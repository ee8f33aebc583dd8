"""The row at each position of a mix. Nothing here touches data.

The epochs of a mix are cut from one endless line. `Turns` says which part has each position, and
every part goes through its own rows in one round after another, whatever the epoch.
"""

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from shardline.feed.order.rounds import derived, in_windows, permuted
from shardline.feed.order.schedule import Indices
from shardline.feed.order.shares import Turns
from shardline.feed.order.shuffle import EpochOrder, Order

Value = str | int | bool


class Pieces(NamedTuple):
    """A piece is the rows of one value in one shard. All but `listed` have an entry for each.

    Its rows are `length` neighbours from `first` on: in the dataset or, if `in_list`, in `listed`.
    """

    value: Indices  # by its number
    shard: Indices
    length: Indices
    first: Indices
    in_list: NDArray[np.bool_]
    listed: NDArray[Any]


class Mixture:
    """The parts of a dataset that have `shares`. `numbers` are the values' own in `pieces`."""

    def __init__(
        self, by: str, shares: Mapping[Value, float], numbers: Mapping[Value, int], pieces: Pieces
    ) -> None:
        self._by, self._values = by, list(shares)
        self.shares = np.array([*shares.values()])
        self.turns = Turns([*shares.values()])
        part_of = np.full(len(numbers), -1)
        part_of[[numbers[value] for value in shares]] = np.arange(len(shares))
        parts = part_of[pieces.value]
        # The pieces that have a share, laid end to end: by part, and then in stored order.
        kept = np.argsort(parts, kind="stable")[np.count_nonzero(parts < 0) :]
        self._starts = np.append(0, np.cumsum(pieces.length[kept]))
        self._shifts = pieces.first[kept] - self._starts[:-1]
        self._in_list, self._listed = pieces.in_list[kept], pieces.listed
        self._bounds = self._starts[np.searchsorted(parts[kept], np.arange(len(shares) + 1))]
        self.sizes = np.diff(self._bounds)
        self.rows = int(self._bounds[-1])
        self.shards: list[int] = np.unique(pieces.shard[kept]).tolist()

    def rows_of(self, parts: Indices, places: Indices) -> Indices:
        """The dataset's rows that have these places among those of their parts."""
        places = self._bounds[parts] + places
        piece = np.searchsorted(self._starts, places, side="right") - 1
        rows, in_list = places + self._shifts[piece], self._in_list[piece]
        rows[in_list] = self._listed[rows[in_list]]
        return rows

    def repeats(self, rows: int) -> dict[Value, float]:
        """How often each part goes round in so many rows of the mix."""
        return dict(zip(self._values, (self.shares * rows / self.sizes).tolist(), strict=True))

    def to_json(self) -> dict[str, Any]:
        shares = zip(map(str, self._values), self.shares.tolist(), strict=True)
        return {"by": self._by, "shares": dict(shares)}


class MixedOrder(EpochOrder):
    """One epoch of a mix, where an epoch has `length` positions. All shards are one group."""

    def __init__(self, order: Order, mixture: Mixture, epoch: int, length: int) -> None:
        super().__init__(order, np.array([mixture.rows]), epoch)
        self._mixture = mixture
        self._first = epoch * length

    def shards_of(self, first_group: int, last_group: int) -> list[int]:
        return list(self._mixture.shards)

    def rows_at(self, positions: Indices) -> Indices:
        order, mixture = self._order, self._mixture
        parts, turns = mixture.turns.deal(self._first + positions)
        sizes = mixture.sizes[parts]
        rounds, places = np.divmod(turns, sizes)
        if not order.shuffle:
            return mixture.rows_of(parts, places)
        keys = derived(derived(np.random.PCG64(order.seed).random_raw(1), parts), rounds)
        if order.window is None:
            return mixture.rows_of(parts, permuted(places, sizes, keys))
        windows = np.ceil(min(order.window, mixture.rows) * mixture.shares).astype(np.int64)
        return mixture.rows_of(parts, in_windows(places, sizes, keys, windows[parts]))
