"""Which rows make which step. Arithmetic alone: nothing here touches data.

An epoch is a line of positions. `Schedule` deals the positions out to steps and ranks, and a
`Permutation` says which row stands at each. Neither knows of the other, which is why the global
batches do not depend on the number of ranks, and why any step is reached without those before it.
"""

import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from shardline.errors import ConfigError

Indices = NDArray[np.int64]

_ROUNDS = 6
_MIN_SIDE = 8  # a smaller grid has too few round tables to make all orders about equally likely


@dataclass(frozen=True)
class Schedule:
    """One rank's share of an epoch: the same contiguous slice of every global batch."""

    rows: int
    batch_size: int
    drop_remainder: bool
    rank: int
    world_size: int

    def __post_init__(self) -> None:
        size, ranks = self.batch_size, self.world_size
        if size % ranks:
            raise ConfigError(
                f"batch_size={size} is the global batch, and world_size={ranks} ranks cannot "
                f"share it evenly. Use a multiple of {ranks}, such as {size + -size % ranks}."
            )

    @cached_property
    def steps(self) -> int:
        whole, rest = divmod(self.rows, self.batch_size)
        return whole + (rest > 0 and not self.drop_remainder)

    @cached_property
    def rank_batch_size(self) -> int:
        return self.batch_size // self.world_size

    @cached_property
    def ends_short(self) -> bool:
        """Whether the last batch is smaller. Several ranks fill theirs up, to stay in step."""
        return self.world_size == 1 and self.steps * self.batch_size > self.rows

    def positions(self, steps: range) -> Indices:
        """This rank's positions in `steps`, end to end. Those from `rows` on are filler."""
        size = self.rank_batch_size
        firsts = np.arange(steps.start, steps.stop) * self.batch_size + self.rank * size
        positions = (firsts[:, None] + np.arange(size)).ravel()
        return positions[positions < self.rows] if self.ends_short else positions

    def filled(self, positions: Indices) -> Indices:
        """`positions`, with filler replaced by repeats from the last batch's own."""
        if self.drop_remainder:
            return positions
        rest = self.rows % self.batch_size or self.batch_size
        return np.where(positions < self.rows, positions, self.rows - 1 - positions % rest)

    def steps_beginning_in(self, positions: range) -> range:
        first, stop = (-(-end // self.batch_size) for end in (positions.start, positions.stop))
        return range(first, min(stop, self.steps))

    def rows_in(self, step: int) -> int:
        """This rank's rows, filler aside, at `step` of any epoch counted on from epoch 0."""
        size = self.rank_batch_size
        first = step % self.steps * self.batch_size + self.rank * size
        return max(0, min(size, self.rows - first))


class Permutation:
    """A random order of `range(size)`, fixed by `key`, that is computed and never stored.

    It is a Feistel network. Positions lie on a square grid; each round rotates every line of the
    grid by a random amount, then every column. Rotations can be undone, so no row is lost or
    repeated. Memory is the square root of `size`. The amounts are PCG64's raw output, which NumPy
    keeps the same in every release, as it does not for its shuffles.
    """

    def __init__(self, size: int, *key: int) -> None:
        self._size = size
        self._side = max(math.isqrt(size) + 1, _MIN_SIDE)
        noise = np.random.PCG64(key).random_raw((2 * _ROUNDS, self._side))
        self._rotations = (noise % np.uint64(self._side)).astype(np.int64)
        self._wrap = np.tile(np.arange(self._side), 2)  # a look-up is quicker than a modulo
        # Few rows on the smallest grid go round many times, so its moves are worked out once.
        moves = self._rotate(np.arange(_MIN_SIDE**2)) if self._side == _MIN_SIDE else None
        self._moves: Indices | None = moves

    def __call__(self, positions: Indices) -> Indices:
        rows = self._scramble(positions)
        # The grid has a few cells to spare. Whatever lands on one goes round again.
        astray = np.flatnonzero(rows >= self._size)
        while len(astray):
            rows[astray] = self._scramble(rows[astray])
            astray = astray[rows[astray] >= self._size]
        return rows

    def _scramble(self, cells: Indices) -> Indices:
        return self._rotate(cells) if self._moves is None else self._moves[cells]

    def _rotate(self, cells: Indices) -> Indices:
        y = cells // self._side
        x = cells - y * self._side
        for amounts in self._rotations:  # of the lines and of the columns, in turn
            x += amounts.take(y)
            x, y = y, self._wrap.take(x)
        return y * self._side + x
