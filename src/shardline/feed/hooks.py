"""The user's `collate` and `augment`, run on the batches of a block."""

import time
from collections.abc import Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import numpy as np
from numpy.typing import NDArray

from shardline.errors import DataError
from shardline.feed.gather.columns import VALID, Batch
from shardline.feed.passes.timing import Clock
from shardline.feed.recipe import Recipe

THREADS = 4
SLOW_SECONDS = 0.001  # for a batch, from which threads repay their start


class Hooks:
    """Runs one pass's hooks in the calling thread for as long as they are quick."""

    def __init__(self, recipe: Recipe, clock: Clock) -> None:
        self._recipe = recipe
        self._clock = clock
        self._seconds: list[float] = []  # that each batch of the latest block took

    def apply(self, batches: Sequence[Batch], steps: range) -> Iterator[Batch]:
        """The results in order. No thread outlives them."""
        if not self._seconds:
            yield self._run(batches[0], steps[0])
            batches, steps = batches[1:], steps[1:]
        # The quickest batch is the one that waited least for the interpreter's lock.
        if min(self._seconds) < SLOW_SECONDS or self._recipe.prefetch == 0:
            self._seconds = []
            yield from map(self._run, batches, steps)
            return
        self._seconds = []
        with ThreadPoolExecutor(THREADS, thread_name_prefix="shardline-hook") as pool:
            yield from pool.map(self._run, batches, steps)

    def _run(self, batch: Batch, step: int) -> Batch:
        recipe, started = self._recipe, time.perf_counter()
        valid = None if recipe.schedule.drop_remainder else batch[VALID]
        try:
            if recipe.collate is not None:
                with self._clock.doing("collate"):
                    batch = _as_batch("collate", recipe.collate(batch), valid)
            if recipe.augment is not None:
                with self._clock.doing("augment"):
                    rng = np.random.default_rng(recipe.noise(step))
                    batch = _as_batch("augment", recipe.augment(batch, rng), valid)
        except StopIteration as error:  # which would pass for the end of the block
            raise RuntimeError("collate or augment raised StopIteration") from error
        self._seconds.append(time.perf_counter() - started)
        return batch


def require_columns(hook: str, result: Any) -> None:
    if not isinstance(result, Mapping) or not result:
        found = "no columns" if isinstance(result, Mapping) else type(result).__name__
        raise DataError(f"{hook} returned {found}. Return the batch: a dict of arrays, by column.")


def _as_batch(hook: str, result: Mapping[str, Any], valid: NDArray[Any] | None) -> Batch:
    require_columns(hook, result)
    batch = {name: _as_array(hook, name, value) for name, value in result.items()}
    if valid is not None:
        rows = batch.setdefault(VALID, valid).shape
        others = [array.shape[:1] for name, array in batch.items() if name != VALID]
        if others and rows not in others:
            raise DataError(
                f"{hook} changed the number of rows, so {VALID!r} no longer says which are filler. "
                f"Return a {VALID!r} with one flag for each new row."
            )
    return batch


def _as_array(hook: str, name: str, value: Any) -> NDArray[Any]:
    try:
        array = np.asarray(value)
    except ValueError:
        raise DataError(
            f"{hook} returned rows of different shapes in column {name!r}. Pad or drop it."
        ) from None
    return np.asarray(value, object) if array.dtype.kind in "SUT" else array
