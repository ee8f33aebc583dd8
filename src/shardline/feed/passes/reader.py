"""Finds the rows of a pass's steps in memory, a stretch of steps at a time.

A stretch is the steps that begin in one window or, without `window`, a bounded part of those that
begin in one group of shards. It is also the pool of rows that bucketing sorts.
"""

import threading
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass

import numpy as np

from shardline.feed.gather.columns import Column
from shardline.feed.gather.locator import Locator
from shardline.feed.gather.values import row_lengths
from shardline.feed.gather.window import copy_rows
from shardline.feed.order.mixture import MixedOrder
from shardline.feed.order.schedule import Indices
from shardline.feed.order.shuffle import EpochOrder
from shardline.feed.passes.timing import Clock
from shardline.feed.recipe import Recipe

BUCKET_BATCHES = 100  # sorted together
STRETCH_ROWS = 8192


def steps_within(rows: float, batch_size: int) -> int:
    """The most steps that fit, or one. A power of two, so that blocks divide a stretch."""
    return 2 ** (max(1, int(rows / batch_size)).bit_length() - 1)


@dataclass(frozen=True)
class Stretch:
    """This rank's `rows` in `steps`, which are counted from the start of epoch 0."""

    steps: range
    rows: Indices
    locator: Locator


class Reader:
    """Reads the `steps` of one pass, in order. It holds one stretch, and with `window` the next."""

    def __init__(self, recipe: Recipe, steps: range, clock: Clock) -> None:
        self._recipe = recipe
        self._stop = steps.stop
        self._clock = clock
        self._shard_rows = np.array(recipe.shards.rows, np.int64)
        self._orders: dict[int, EpochOrder] = {}
        self._group: tuple[int, int] | None = None
        self._locator = recipe.locator
        self._current: Stretch | None = None
        self._next: Future[Stretch] | None = None
        self._thread: ThreadPoolExecutor | None = None
        self._closed = threading.Event()

    def stretch_at(self, step: int) -> Stretch:
        if self._current is not None and step in self._current.steps:
            return self._current
        self._current = None  # let go of it before more is read
        stretch = self._next.result() if self._next else None
        self._next = None
        if stretch is None or step not in stretch.steps:
            stretch = self._open(step)
        recipe = self._recipe
        if recipe.order.window and recipe.prefetch != 0 and stretch.steps.stop < self._stop:
            self._thread = ThreadPoolExecutor(1, thread_name_prefix="shardline-window")
            self._next = self._thread.submit(self._open, stretch.steps.stop)
            self._thread.shutdown(wait=False)  # it ends with this one job
        self._current = stretch
        return stretch

    def close(self) -> None:
        self._closed.set()
        if self._thread is not None:
            self._thread.shutdown()
        self._current = self._next = None
        self._locator = self._recipe.locator

    def _open(self, start: int) -> Stretch:
        """The stretch that holds step `start`, from there on."""
        recipe, schedule = self._recipe, self._recipe.schedule
        with self._clock.doing("read"):
            epoch, first = divmod(start, schedule.steps)
            order = self._order_of(epoch)
            pool = self._pool(order, first)
            steps = range(first, min(pool.stop, first + self._stop - start))
            self._enter_group(epoch, pool)
            positions = schedule.filled(schedule.positions(steps))
            if recipe.bucket_column is None:
                rows = order.rows_at(positions)
            else:
                rows = self._bucketed(order, pool, recipe.bucket_column)
                rows = rows[positions - pool.start * schedule.batch_size]
            locator = self._locator
            if recipe.order.window:
                locator, rows = copy_rows(recipe.shards, recipe.columns, rows, self._closed)
            return Stretch(range(start, start + len(steps)), rows, locator)

    def _pool(self, order: EpochOrder, step: int) -> range:
        """The steps of the whole stretch that holds `step`, counted within their epoch."""
        recipe, schedule = self._recipe, self._recipe.schedule
        steps = schedule.steps_beginning_in(order.mixed_with(step * schedule.batch_size))
        if recipe.order.window:
            return steps
        if recipe.bucket_column is None:
            return range(step, steps.stop)[: steps_within(STRETCH_ROWS, schedule.rank_batch_size)]
        return steps[(step - steps.start) // BUCKET_BATCHES * BUCKET_BATCHES :][:BUCKET_BATCHES]

    def _bucketed(self, order: EpochOrder, pool: range, column: Column) -> Indices:
        """The rows of all ranks in `pool`."""
        recipe, size = self._recipe, self._recipe.schedule.batch_size
        stop = min(pool.stop * size, recipe.schedule.rows)
        rows = order.rows_at(np.arange(pool.start * size, stop))
        locator, numbers = self._locator, rows
        if recipe.order.window:
            locator, numbers = copy_rows(recipe.shards, [column], rows, self._closed)
        lengths = row_lengths(locator.locate(numbers), column)
        return order.bucketed(rows, lengths, size, pool.start)

    def _enter_group(self, epoch: int, pool: range) -> None:
        """In a new group, unmaps the shards left behind and announces those to come."""
        recipe, schedule = self._recipe, self._recipe.schedule
        order = self._order_of(epoch)
        group = order.group_at(pool.start * schedule.batch_size)
        if self._group == (epoch, group):
            return
        self._group = (epoch, group)
        if recipe.order.shards_at_once:
            self._locator = recipe.locator.unmapped()
        if recipe.shards.expect is None:
            return
        # The group's last batch runs on into the next group, or beyond if that one is small.
        after = schedule.steps_beginning_in(order.positions_of(group)).stop
        last = max(group + 1, order.group_at(after * schedule.batch_size - 1))
        needed = order.shards_of(group, last)
        if after == schedule.steps and (epoch + 1) * schedule.steps < self._stop:
            needed += self._order_of(epoch + 1).shards_of(0, 0)
        recipe.shards.expect(list(dict.fromkeys(needed)))

    def _order_of(self, epoch: int) -> EpochOrder:
        if epoch not in self._orders:
            self._orders.pop(epoch - 2, None)
            recipe, schedule = self._recipe, self._recipe.schedule
            self._orders[epoch] = (
                MixedOrder(
                    recipe.order, recipe.mixture, epoch, schedule.steps * schedule.batch_size
                )
                if recipe.mixture
                else EpochOrder(recipe.order, self._shard_rows, epoch)
            )
        return self._orders[epoch]
