"""The row at each position of a mix. Nothing here touches data.

The epochs of a mix are cut from one endless line. `Turns` says which part has each position, and
every part goes through its own rows in one round after another, whatever the epoch.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from shardline.feed.order.schedule import Indices
from shardline.feed.order.shares import Turns
from shardline.feed.order.shuffle import EpochOrder, Order

Value = str | int | bool

_FEW_ROWS = 2048  # a part of so many may go round often, and its rounds are shuffled all at once


class Members:
    """The numbers of a part's rows. If each shard has them side by side, only the ends are kept."""

    def __init__(self, by_shard: dict[int, range | Indices]) -> None:
        pieces = list(by_shard.values())
        self.shards = list(by_shard)
        self._starts = np.cumsum([0, *map(len, pieces)])
        self._shifts = np.array([piece[0] for piece in pieces], np.int64) - self._starts[:-1]
        self._listed = None
        if listed := [piece for piece in pieces if not isinstance(piece, range)]:
            self._listed = np.concatenate([_written_out(p, listed[0].dtype) for p in pieces])

    def __len__(self) -> int:
        return int(self._starts[-1])

    def at(self, places: Indices) -> Indices:
        if self._listed is not None:
            return self._listed[places]
        return places + self._shifts[np.searchsorted(self._starts, places, side="right") - 1]


@dataclass(frozen=True)
class Part:
    """The rows that have one `value`, and their `share` of the batches."""

    value: Value
    share: float
    members: Members


class Mixture:
    """The parts that have a weight, of a dataset that is divided by the column `by`."""

    def __init__(self, by: str, parts: Sequence[Part]) -> None:
        self.by, self.parts = by, parts
        self.rows = sum(len(part.members) for part in parts)
        self.shards = sorted({shard for part in parts for shard in part.members.shards})
        self.turns = Turns([part.share for part in parts])

    def to_json(self) -> dict[str, Any]:
        return {"by": self.by, "shares": {str(part.value): part.share for part in self.parts}}

    def repeats(self, rows: int) -> dict[Value, float]:
        """How often each part goes round in so many rows of the mix."""
        return {part.value: part.share * rows / len(part.members) for part in self.parts}


class MixedOrder(EpochOrder):
    """One epoch of a mix, where an epoch has `length` positions. All shards are one group."""

    def __init__(self, order: Order, mixture: Mixture, epoch: int, length: int) -> None:
        super().__init__(order, np.array([mixture.rows]), epoch)
        self._mixture = mixture
        self._first = epoch * length

    def shards_of(self, first_group: int, last_group: int) -> list[int]:
        return list(self._mixture.shards)

    def rows_at(self, positions: Indices) -> Indices:
        rows = np.empty_like(positions)
        for number, which, turns in self._mixture.turns.deal(self._first + positions):
            members = self._mixture.parts[number].members
            rounds, places = np.divmod(turns, len(members))
            if self._order.shuffle:
                places = self._shuffled(number, rounds, places)
            rows[which] = members.at(places)
        return rows

    def _shuffled(self, number: int, rounds: Indices, places: Indices) -> Indices:
        """Each round of a part has an order of its own."""
        order, part = self._order, self._mixture.parts[number]
        size, first, last = len(part.members), int(rounds.min()), int(rounds.max())
        random = np.random.PCG64(np.random.SeedSequence(order.seed, spawn_key=[number]))
        if size <= _FEW_ROWS:
            noise = random.advance(first * size).random_raw((last - first + 1, size))
            return noise.argsort(axis=1, kind="stable")[rounds - first, places]
        window = order.window and max(1, round(order.window * part.share))
        own = replace(order, seed=int(random.random_raw()), window=window)
        for each in range(first, last + 1):
            if (inside := rounds == each).any():
                places[inside] = EpochOrder(own, np.array([size]), each).rows_at(places[inside])
        return places


def _written_out(piece: range | Indices, dtype: np.dtype[Any]) -> Indices:
    return np.arange(piece.start, piece.stop, dtype=dtype) if isinstance(piece, range) else piece
