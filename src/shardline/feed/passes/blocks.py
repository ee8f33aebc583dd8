"""Blocks: the runs of consecutive batches that are made, prefetched and handed over at once."""

import math
from collections.abc import Generator, Iterator
from contextlib import closing

from shardline.feed.gather.columns import VALID, Batch
from shardline.feed.gather.padding import gather, split
from shardline.feed.hooks import THREADS, Hooks
from shardline.feed.passes.prefetch import prefetched
from shardline.feed.passes.reader import Reader
from shardline.feed.passes.timing import Clock
from shardline.feed.recipe import Recipe

# Enough to spread the cost of the calls into NumPy, and little enough to stay in the CPU's cache.
BLOCK_BYTES = 4 << 20
BLOCK_ROWS = 8192
BLOCKS_AHEAD = 2
# A hook may make a batch far larger than its stored rows, and each thread needs one to work on.
HOOKED_BATCHES = range(THREADS, 2 * THREADS + 1)


class Blocks:
    """Makes the batches of one pass. Its `steps` are counted from the start of epoch 0."""

    def __init__(self, recipe: Recipe, steps: range) -> None:
        self.clock = Clock()
        self._recipe = recipe
        self._steps = steps
        self._reader = Reader(recipe, steps, self.clock)
        self._hooks = Hooks(recipe, self.clock)

    def __iter__(self) -> Generator[list[Batch], None, None]:
        """The blocks in order, made ahead in a thread."""
        with closing(self):
            size, ahead = self.pace()
            yield from prefetched(self._of_size(size), ahead)

    def pace(self) -> tuple[int, int]:
        """The steps in a block and the blocks to make ahead, judged by the first step's rows."""
        if not self._steps:
            return 1, 0
        recipe, batch_size = self._recipe, self._recipe.schedule.rank_batch_size
        stretch = self._reader.stretch_at(self._steps.start)
        with self.clock.doing("read"):
            row_bytes = stretch.locator.row_bytes(stretch.rows[:batch_size])
        size = max(1, int(min(BLOCK_ROWS, BLOCK_BYTES / max(row_bytes, 1)) / batch_size))
        if recipe.has_numpy_hooks:
            size = min(max(size, HOOKED_BATCHES[0]), HOOKED_BATCHES[-1])
        if recipe.prefetch is None:
            return size, BLOCKS_AHEAD
        return size, math.ceil(min(recipe.prefetch, len(self._steps)) / size)

    def make(self, steps: range) -> Iterator[Batch]:
        """The batches of `steps`. One thread at a time may ask."""
        batches: list[Batch] = []
        while len(batches) < len(steps):
            batches += self._gather(steps[len(batches) :])
        yield from self._hooks.apply(batches, steps) if self._recipe.has_numpy_hooks else batches

    def close(self) -> None:
        self._reader.close()

    def _of_size(self, size: int) -> Iterator[list[Batch]]:
        for at in range(0, len(self._steps), size):
            block: list[Batch] = []
            try:
                block.extend(self.make(self._steps[at : at + size]))
            except Exception:
                yield block  # the batches before the one that failed
                raise
            yield block

    def _gather(self, steps: range) -> list[Batch]:
        """As many of `steps` as lie in one stretch, before any hook."""
        recipe, schedule = self._recipe, self._recipe.schedule
        size = schedule.rank_batch_size
        stretch = self._reader.stretch_at(steps.start)
        wanted = stretch.rows[(steps.start - stretch.steps.start) * size :][: len(steps) * size]
        with self.clock.doing("read"):
            rows = stretch.locator.locate(wanted)
        with self.clock.doing("gather"):
            multiple = None if recipe.collate else recipe.pad_to_multiple
            batches = gather(rows, recipe.columns, size, multiple, recipe.masks)
            if not schedule.drop_remainder:
                first = steps.start % schedule.steps
                valid = schedule.positions(range(first, first + len(batches))) < schedule.rows
                for batch, flags in zip(batches, split(valid, size), strict=True):
                    batch[VALID] = flags
        return batches
