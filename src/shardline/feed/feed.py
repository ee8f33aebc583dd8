"""The feed: order, gather and prefetch, put together in the one right sequence."""

import itertools
import math
from collections.abc import Callable, Generator, Mapping, Sequence
from contextlib import closing
from numbers import Integral
from typing import TYPE_CHECKING, Any

from shardline.errors import ConfigError
from shardline.feed.columns import VALID, Batch, PadValue, select, with_added
from shardline.feed.gather import gather, split
from shardline.feed.order import Order, Permutation, Schedule, stored_order
from shardline.feed.prefetch import prefetched
from shardline.feed.shards import Locator, Shards

if TYPE_CHECKING:
    import tensorflow as tf
    import torch

    from shardline.feed.torch_adapter import TorchBatches

# A block is the run of batches that is gathered at once: enough to spread the cost of the calls
# into NumPy, and little enough to stay in the processor's cache.
BLOCK_BYTES = 4 << 20
BLOCK_ROWS = 8192
BLOCKS_AHEAD = 2

Blocks = Generator[list[Batch], None, None]


class Feed:
    """Shuffled, padded batches of a dataset, for one rank of `world_size`.

    The global batches of `batch_size` rows depend on `seed` and the epoch alone. Each rank takes
    its own contiguous slice of every one, so all ranks make the same number of steps.

    With `drop_remainder=False` every row comes once, and batches hold a boolean column `valid`,
    which is False on the rows that fill up the last batch of several ranks.

    Lists are padded with `pad_value` to the batch's longest row, rounded up to `pad_to_multiple`;
    `masks` adds `<column>_mask`. A thread keeps at least `prefetch` batches ready: None leaves the
    number to the feed, and 0 starts no thread.

        for batch in Feed(shards, batch_size=128).epoch(0):
            step(batch["input_ids"], batch["label"])
    """

    def __init__(
        self,
        shards: Shards,
        *,
        batch_size: int = 128,
        shuffle: bool = True,
        seed: int = 0,
        drop_remainder: bool = True,
        rank: int = 0,
        world_size: int = 1,
        columns: Sequence[str] | None = None,
        pad_value: float | Mapping[str, PadValue] = 0,
        pad_to_multiple: int = 1,
        masks: bool = False,
        prefetch: int | None = None,
    ) -> None:
        _require_flags(shuffle=shuffle, drop_remainder=drop_remainder, masks=masks)
        batch_size = _integer("batch_size", batch_size, 1)
        world_size = _integer("world_size", world_size, 1)
        rank = _integer("rank", rank, 0, world_size - 1)
        if batch_size % world_size:
            raise ConfigError(
                f"batch_size={batch_size} is the global batch, and world_size={world_size} ranks "
                f"cannot share it evenly. Use a multiple of {world_size}, such as "
                f"{batch_size + -batch_size % world_size}."
            )
        rows = int(sum(shards.rows))
        self._schedule = Schedule(rows, batch_size, drop_remainder, rank, world_size)
        self._shuffle = shuffle
        self._seed = _integer("seed", seed, 0)
        self._pad_to_multiple = _integer("pad_to_multiple", pad_to_multiple, 1)
        self._masks = masks
        self._prefetch = None if prefetch is None else _integer("prefetch", prefetch, 0)
        self._columns = select(shards.schema, columns, pad_value)
        self._outputs = with_added(self._columns, masks=masks, valid=not drop_remainder)
        self._locator = Locator(shards, self._columns)

    @property
    def steps(self) -> int:
        """Batches per epoch, the same on every rank."""
        return self._schedule.steps

    def __len__(self) -> int:
        return self.steps

    def epoch(self, epoch: int = 0, start_step: int = 0) -> Generator[Batch, None, None]:
        """One epoch as dicts of NumPy arrays, which are the caller's to keep and to change.

        The steps before `start_step` are not read.
        """
        return _flatten(self._passes(epoch, start_step)())

    def to_tf(
        self,
        epoch: int = 0,
        start_step: int = 0,
        *,
        inputs: str | Sequence[str] | None = None,
        label: str | None = None,
    ) -> "tf.data.Dataset":
        """A dataset whose first pass is `epoch` from `start_step`, and each later one the next.

        Elements are the features: a dict of `inputs` (by default all other columns), or one tensor
        if `inputs` is a single name. With `label` they are `(features, label)`, followed by `valid`
        as the sample weight where batches hold it.
        """
        from shardline.feed.tf_adapter import as_dataset

        return as_dataset(
            self._passes(epoch, start_step),
            self._outputs,
            rows=None if self._schedule.ends_short else self._schedule.rank_batch_size,
            steps=None if start_step else self.steps,
            inputs=inputs,
            label=label,
            weight=None if self._schedule.drop_remainder else VALID,
            prefetch=self._prefetch != 0,
        )

    def to_torch(
        self, epoch: int = 0, start_step: int = 0, *, device: "str | torch.device" = "cpu"
    ) -> "TorchBatches":
        """Dicts of tensors on `device`, with text as lists. Passes follow on as in `to_tf`."""
        from shardline.feed.torch_adapter import TorchBatches

        passes = self._passes(epoch, start_step)
        return TorchBatches(passes, self.steps, start_step, device, prefetch=self._prefetch != 0)

    def _passes(self, epoch: int, start_step: int) -> Callable[[], Blocks]:
        """A function that gives `epoch` from `start_step`, and on each later call a whole next."""
        first = _integer("epoch", epoch, 0)
        start = _integer("start_step", start_step, 0, self.steps)
        epochs = itertools.count(first)

        def next_pass() -> Blocks:
            current = next(epochs)
            return self._blocks(current, range(start if current == first else 0, self.steps))

        return next_pass

    def _blocks(self, epoch: int, steps: range) -> Blocks:
        if not steps:
            return
        order = self._order(epoch)
        size = self._steps_per_block(order, steps)
        blocks = (self._block(order, steps[at : at + size]) for at in range(0, len(steps), size))
        depth = BLOCKS_AHEAD if self._prefetch is None else math.ceil(self._prefetch / size)
        yield from prefetched(blocks, min(depth, math.ceil(len(steps) / size)))

    def _order(self, epoch: int) -> Order:
        if not self._shuffle:
            return stored_order
        return Permutation(self._schedule.rows, epoch, self._seed)

    def _steps_per_block(self, order: Order, steps: range) -> int:
        sample = order(self._schedule.positions(steps[:1]) % self._schedule.rows)
        rows = min(BLOCK_ROWS, BLOCK_BYTES / max(self._locator.row_bytes(sample), 1))
        return max(1, int(rows / self._schedule.rank_batch_size))

    def _block(self, order: Order, steps: range) -> list[Batch]:
        schedule = self._schedule
        size = schedule.rank_batch_size
        positions = schedule.positions(steps)
        rows = self._locator.locate(order(positions % schedule.rows))  # filler wraps to the start
        batches = gather(rows, self._columns, size, self._pad_to_multiple, self._masks)
        if not schedule.drop_remainder:
            for batch, valid in zip(batches, split(positions < schedule.rows, size), strict=True):
                batch[VALID] = valid
        return batches


def _flatten(blocks: Blocks) -> Generator[Batch, None, None]:
    with closing(blocks):
        for block in blocks:
            yield from block


def _integer(option: str, value: Any, low: int, high: float = math.inf) -> int:
    if isinstance(value, bool) or not isinstance(value, Integral) or not low <= int(value) <= high:
        bounds = f"of {low} or more" if high == math.inf else f"from {low} to {high}"
        raise ConfigError(f"{option}={value!r}: give an integer {bounds}.")
    return int(value)


def _require_flags(**options: Any) -> None:
    for option, value in options.items():
        if not isinstance(value, bool):
            raise ConfigError(f"{option}={value!r}: give True or False.")
