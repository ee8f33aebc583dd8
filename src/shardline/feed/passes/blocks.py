"""Blocks: the runs of consecutive batches that are made, prefetched and handed over at once."""

import math
from collections.abc import Generator, Iterable, Iterator
from contextlib import closing
from itertools import chain, starmap

from shardline.feed.gather.columns import VALID, Batch
from shardline.feed.gather.locator import Located
from shardline.feed.gather.padding import gather, split
from shardline.feed.hooks import THREADS, Hooks
from shardline.feed.passes.prefetch import prefetched
from shardline.feed.passes.reader import Reader, steps_within
from shardline.feed.passes.timing import Clock
from shardline.feed.recipe import Recipe

# Enough to spread the cost of the calls into NumPy, and little for a kept batch to hold on to.
BLOCK_BYTES = 12 << 20
BLOCK_ROWS = 8192
BLOCKS_AHEAD = 2
GATHERERS = 2  # one copies rows, without the interpreter's lock, while the other runs Python
# A hook may make a batch far larger than its stored rows, and each thread needs one to work on.
HOOKED_BATCHES = range(THREADS, 2 * THREADS + 1)

Found = tuple[int, Located]  # a step, and the rows of the steps from there on


class Blocks:
    """Makes the batches of one pass. Its `steps` are counted from the start of epoch 0."""

    def __init__(self, recipe: Recipe, steps: range) -> None:
        self.clock = Clock()
        self._recipe = recipe
        self._steps = steps
        self._reader = Reader(recipe, steps, self.clock)
        self._hooks = Hooks(recipe, self.clock)

    def __iter__(self) -> Generator[list[Batch], None, None]:
        """The blocks in order, made ahead in threads."""
        with closing(self):
            size, ahead = self.pace()
            blocks = (self._steps[at : at + size] for at in range(0, len(self._steps), size))
            if self._recipe.has_numpy_hooks or not self._recipe.keeps_all_mapped:
                # Hooks have threads of their own, and rows found early would keep shards mapped.
                yield from prefetched(list, self._made(blocks), ahead)
            else:
                found = (list(self._find(steps)) for steps in blocks)
                yield from prefetched(self._gather_all, found, ahead, GATHERERS)

    def pace(self) -> tuple[int, int]:
        """The steps in a block and the blocks to make ahead, judged by the first step's rows."""
        if not self._steps:
            return 1, 0
        recipe, batch_size = self._recipe, self._recipe.schedule.rank_batch_size
        stretch = self._reader.stretch_at(self._steps.start)
        with self.clock.doing("read"):
            row_bytes = stretch.locator.row_bytes(stretch.rows[:batch_size])
        size = steps_within(min(BLOCK_ROWS, BLOCK_BYTES / max(row_bytes, 1)), batch_size)
        if recipe.has_numpy_hooks:
            size = min(max(size, HOOKED_BATCHES[0]), HOOKED_BATCHES[-1])
        if recipe.prefetch is None:
            return size, BLOCKS_AHEAD
        return size, math.ceil(min(recipe.prefetch, len(self._steps)) / size)

    def make(self, steps: range) -> Iterator[Batch]:
        """The batches of `steps`. One thread at a time may ask."""
        batches = self._gather_all(self._find(steps))
        yield from self._hooks.apply(batches, steps) if self._recipe.has_numpy_hooks else batches

    def close(self) -> None:
        self._reader.close()

    def _made(self, blocks: Iterable[range]) -> Iterator[list[Batch]]:
        for steps in blocks:
            block: list[Batch] = []
            try:
                block.extend(self.make(steps))
            except Exception:
                yield block  # the batches before the one that failed
                raise
            yield block

    def _find(self, steps: range) -> Iterator[Found]:
        """The rows of `steps`, from one stretch after another."""
        while steps:
            yield steps.start, self._locate(steps)
            steps = range(self._reader.stretch_at(steps.start).steps.stop, steps.stop)

    def _locate(self, steps: range) -> Located:
        size = self._recipe.schedule.rank_batch_size
        stretch = self._reader.stretch_at(steps.start)
        wanted = stretch.rows[(steps.start - stretch.steps.start) * size :][: len(steps) * size]
        with self.clock.doing("read"):
            return stretch.locator.locate(wanted)

    def _gather_all(self, found: Iterable[Found]) -> list[Batch]:
        """The batches before any hook. Each stretch's rows are let go before the next are found."""
        return list(chain.from_iterable(starmap(self._gather, found)))

    def _gather(self, step: int, rows: Located) -> list[Batch]:
        recipe, schedule = self._recipe, self._recipe.schedule
        size = schedule.rank_batch_size
        with self.clock.doing("gather"):
            multiple = None if recipe.collate else recipe.pad_to_multiple
            batches = gather(rows, recipe.columns, size, multiple, recipe.masks)
            if not schedule.drop_remainder:
                first = step % schedule.steps
                valid = schedule.positions(range(first, first + len(batches))) < schedule.rows
                for batch, flags in zip(batches, split(valid, size), strict=True):
                    batch[VALID] = flags
        return batches
