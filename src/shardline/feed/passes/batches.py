"""The iterator over one pass, which counts what its consumer has taken."""

import os
import time
import weakref
from collections.abc import Callable, Generator, Iterator
from contextlib import closing
from dataclasses import dataclass, replace
from typing import Any

from shardline.feed.gather.columns import Batch
from shardline.feed.passes.blocks import Blocks
from shardline.feed.passes.state import Span, save
from shardline.feed.recipe import Recipe

Begin = Callable[[range], Blocks]
Deliver = Callable[[Iterator[list[Batch]]], Generator[dict[str, Any], None, None]]


@dataclass
class Progress:
    """Kept apart from `Batches`, so that whoever holds on to it keeps no thread alive."""

    recipe: Recipe
    span: Span
    consumed: int = 0
    started: bool = False
    ended: bool = False

    def state(self) -> dict[str, Any]:
        return save(self.recipe, self.span.after(self.consumed))


def one_by_one(blocks: Iterator[list[Batch]]) -> Generator[Batch, None, None]:
    for block in blocks:
        yield from block


class Batches(Iterator[dict[str, Any]]):
    """One pass. Its threads start with the first batch, and end when it is closed or dropped.

    A copy in another process, forked or pickled, goes on from the same place by itself.
    """

    def __init__(self, progress: Progress, begin: Begin, deliver: Deliver = one_by_one) -> None:
        self._progress, self._begin, self._deliver = progress, begin, deliver
        self._batches = _counted(progress, begin, deliver)
        _passes.add(self)

    def __reduce__(self) -> tuple[type, tuple[Progress, Begin, Deliver]]:
        return Batches, (replace(self._progress), self._begin, self._deliver)

    def __next__(self) -> dict[str, Any]:
        return next(self._batches)

    def state(self) -> dict[str, Any]:
        """The place after the batches taken so far, as JSON values, for `Feed.resume`."""
        return self._progress.state()

    def close(self) -> None:
        self._batches.close()

    def _leave_threads_behind(self) -> None:
        """After a fork. Even closing the old generator could wait for a thread that is not here."""
        _inherited.append(self._batches)
        self._batches = _counted(self._progress, self._begin, self._deliver)


_passes: weakref.WeakSet[Batches] = weakref.WeakSet()
_inherited: list[object] = []


def _after_fork() -> None:
    for batches in _passes:
        if batches._progress.started:
            batches._leave_threads_behind()


os.register_at_fork(after_in_child=_after_fork)


def _counted(
    progress: Progress, begin: Begin, deliver: Deliver
) -> Generator[dict[str, Any], None, None]:
    if progress.ended:
        return
    progress.started = True
    schedule, steps = progress.recipe.schedule, progress.span.steps[progress.consumed :]
    blocks = begin(steps)
    asked_at = time.perf_counter()
    try:
        with closing(iter(blocks)) as made, closing(deliver(made)) as batches:
            for batch, step in zip(batches, steps, strict=True):
                progress.consumed += 1
                blocks.clock.hand_over(schedule.rows_in(step), asked_at)
                yield batch
                asked_at = time.perf_counter()
    finally:
        progress.ended = True
