"""The feed: order, gather and prefetch, put together in the one right sequence."""

import math
from collections.abc import Generator, Mapping, Sequence
from contextlib import closing
from numbers import Integral
from typing import TYPE_CHECKING, Any

from shardline.errors import ConfigError
from shardline.feed.blocks import Blocks
from shardline.feed.columns import Batch, PadValue, select, with_added
from shardline.feed.order import Schedule
from shardline.feed.shards import Locator, Shards

if TYPE_CHECKING:
    import tensorflow as tf
    import torch

    from shardline.feed.torch_adapter import TorchBatches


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
        selected = select(shards.schema, columns, pad_value)
        self._outputs = with_added(selected, masks=masks, valid=not drop_remainder)
        self._blocks = Blocks(
            Locator(shards, selected),
            Schedule(int(sum(shards.rows)), batch_size, drop_remainder, rank, world_size),
            shuffle=shuffle,
            seed=_integer("seed", seed, 0),
            columns=selected,
            pad_to_multiple=_integer("pad_to_multiple", pad_to_multiple, 1),
            masks=masks,
            prefetch=None if prefetch is None else _integer("prefetch", prefetch, 0),
        )

    @property
    def steps(self) -> int:
        """Batches per epoch, the same on every rank."""
        return self._blocks.schedule.steps

    def __len__(self) -> int:
        return self.steps

    def epoch(self, epoch: int = 0, start_step: int = 0) -> Generator[Batch, None, None]:
        """One epoch as dicts of NumPy arrays, which are the caller's to keep and to change.

        The steps before `start_step` are not read.
        """
        return _flatten(self._blocks.of_epoch(*self._position(epoch, start_step)))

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

        position = self._position(epoch, start_step)
        return as_dataset(self._blocks, self._outputs, *position, inputs=inputs, label=label)

    def to_torch(
        self, epoch: int = 0, start_step: int = 0, *, device: "str | torch.device" = "cpu"
    ) -> "TorchBatches":
        """Dicts of tensors on `device`, with text as lists. Passes follow on as in `to_tf`."""
        from shardline.feed.torch_adapter import TorchBatches

        return TorchBatches(self._blocks, *self._position(epoch, start_step), device)

    def _position(self, epoch: int, start_step: int) -> tuple[int, int]:
        return _integer("epoch", epoch, 0), _integer("start_step", start_step, 0, self.steps)


def _flatten(blocks: Generator[list[Batch], None, None]) -> Generator[Batch, None, None]:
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
