"""Blocks: the runs of consecutive batches that are made, prefetched and handed over at once."""

import functools
import itertools
import math
from collections.abc import Generator, Iterator, Sequence
from dataclasses import dataclass

from shardline.feed.columns import VALID, Batch, Column
from shardline.feed.gather import gather, split
from shardline.feed.order import Indices, Permutation, Schedule
from shardline.feed.prefetch import prefetched
from shardline.feed.shards import Locator

# Enough to spread the cost of the calls into NumPy, and little enough to stay in the CPU's cache.
BLOCK_BYTES = 4 << 20
BLOCK_ROWS = 8192
BLOCKS_AHEAD = 2

_permutation = functools.lru_cache(maxsize=8)(Permutation)


def passes_from(epoch: int, start_step: int) -> Iterator[tuple[int, int]]:
    """The (epoch, start step) of each pass over a feed. All but the first are whole."""
    later = zip(itertools.count(epoch + 1), itertools.repeat(0))
    return itertools.chain([(epoch, start_step)], later)


@dataclass(frozen=True)
class Blocks:
    """Makes any steps of any epoch, in any thread. It keeps no position."""

    locator: Locator
    schedule: Schedule
    shuffle: bool
    seed: int
    columns: Sequence[Column]
    pad_to_multiple: int
    masks: bool
    prefetch: int | None

    def make(self, epoch: int, steps: range) -> list[Batch]:
        size = self.schedule.rank_batch_size
        positions = self.schedule.positions(steps)
        rows = self.locator.locate(self._rows_at(epoch, positions))
        batches = gather(rows, self.columns, size, self.pad_to_multiple, self.masks)
        if not self.schedule.drop_remainder:
            valid = split(positions < self.schedule.rows, size)
            for batch, flags in zip(batches, valid, strict=True):
                batch[VALID] = flags
        return batches

    def of_epoch(self, epoch: int, start_step: int) -> Generator[list[Batch], None, None]:
        """An epoch's blocks in order, made ahead in a thread."""
        steps = range(start_step, self.schedule.steps)
        size, ahead = self.pace(epoch, start_step)
        blocks = (self.make(epoch, steps[at : at + size]) for at in range(0, len(steps), size))
        yield from prefetched(blocks, ahead)

    def pace(self, epoch: int, start_step: int) -> tuple[int, int]:
        """The steps in a block and the blocks to make ahead, judged by the first step's rows."""
        steps = range(start_step, self.schedule.steps)
        if not steps:
            return 1, 0
        row_bytes = self.locator.row_bytes(self._rows_at(epoch, self.schedule.positions(steps[:1])))
        rows = min(BLOCK_ROWS, BLOCK_BYTES / max(row_bytes, 1))
        size = max(1, int(rows / self.schedule.rank_batch_size))
        if self.prefetch is None:
            return size, BLOCKS_AHEAD
        return size, math.ceil(min(self.prefetch, len(steps)) / size)

    def _rows_at(self, epoch: int, positions: Indices) -> Indices:
        positions = positions % self.schedule.rows  # filler repeats the epoch's first rows
        if not self.shuffle:
            return positions
        return _permutation(self.schedule.rows, epoch, self.seed)(positions)
