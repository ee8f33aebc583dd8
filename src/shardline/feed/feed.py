"""The feed: order, gather and prefetch, put together in the one right sequence."""

from collections.abc import Mapping, Sequence
from importlib import import_module
from typing import TYPE_CHECKING, Any, NoReturn

from shardline.errors import ConfigError
from shardline.feed.gather.columns import PadValue, measurable, select, with_added
from shardline.feed.gather.locator import Locator
from shardline.feed.gather.shards import Shards
from shardline.feed.mix import mixture_of
from shardline.feed.options import integer, integer_or_none, require_flags, require_functions
from shardline.feed.order.mixture import Value
from shardline.feed.order.ranks import find_rank
from shardline.feed.order.schedule import Schedule
from shardline.feed.order.shuffle import Order
from shardline.feed.passes.batches import Batches, Progress
from shardline.feed.passes.blocks import Blocks
from shardline.feed.passes.state import Span, restore
from shardline.feed.passes.timing import Clock, Timing
from shardline.feed.recipe import Augment, AugmentTf, Collate, Recipe

if TYPE_CHECKING:
    import tensorflow as tf
    import torch

    from shardline.feed.torch import TorchBatches


class Feed:
    """Shuffled, padded batches of a dataset, for one rank of `world_size`.

    The global batches of `batch_size` rows depend on `seed` and the epoch alone. Each rank takes
    its own contiguous slice of every one, so all ranks make the same number of steps. `rank`
    and `world_size` come from the launcher unless given.

    The shuffle is of all rows, unless `window` bounds the rows in memory or `shards_at_once` the
    shards in use. `bucket_by` puts rows of similar length in that column into the same batch.

    `mix={"by": column, "weights": {value: weight}}` gives the rows of each value their share of
    every batch, and `"weights": "equal"` the same share to all. An epoch is then as many rows as
    the weighted parts hold. Each part goes through all its rows before any repeats, across epochs.

    With `drop_remainder=False` every row comes once, and batches hold a boolean column `valid`,
    which is False on the rows that fill up the last batch of several ranks.

    Lists are padded with `pad_value` to the batch's longest row, rounded up to `pad_to_multiple`;
    `masks` adds `<column>_mask`. Threads keep at least `prefetch` batches ready: None leaves the
    number to the feed, and 0 starts no thread.

    `collate(batch)` takes the place of padding. `augment(batch, rng)` follows it, and then, in
    `to_tf` alone, `augment_tf(batch, seed)`. Their randomness is fixed by seed, epoch, step and
    rank. Several threads may call them at once.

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
        window: int | None = None,
        shards_at_once: int | None = None,
        bucket_by: str | None = None,
        mix: Mapping[str, Any] | None = None,
        rank: int | None = None,
        world_size: int | None = None,
        columns: Sequence[str] | None = None,
        pad_value: float | Mapping[str, PadValue] = 0,
        pad_to_multiple: int = 1,
        masks: bool = False,
        collate: Collate | None = None,
        augment: Augment | None = None,
        augment_tf: AugmentTf | None = None,
        prefetch: int | None = None,
    ) -> None:
        require_flags(shuffle=shuffle, drop_remainder=drop_remainder, masks=masks)
        require_functions(collate=collate, augment=augment, augment_tf=augment_tf)
        batch_size = integer("batch_size", batch_size, 1)
        rank, world_size = find_rank(rank, world_size)
        if collate is not None and (masks or pad_to_multiple != 1):
            raise ConfigError(
                "`collate` takes the place of padding, so `masks` and `pad_to_multiple` would do "
                "nothing. Leave them out, and pad in `collate`."
            )
        if mix is not None and not drop_remainder:
            raise ConfigError(
                "drop_remainder=False gives every row once, and `mix` repeats some and passes over "
                "others. Leave one of them out."
            )
        if mix is not None and shards_at_once is not None:
            raise ConfigError(
                "`mix` draws on all of its parts at once, so it cannot keep to `shards_at_once`. "
                "Leave that out, and bound the memory with `window`."
            )
        mixture = None if mix is None else mixture_of(shards, mix)
        rows = mixture.rows if mixture else int(sum(shards.rows))
        selected = select(shards.schema, columns, pad_value, collated=collate is not None)
        measured = [] if bucket_by is None else [measurable(shards.schema, bucket_by)]
        read = {column.name: column for column in measured + selected}
        import_module("pyarrow.compute")  # now, or the first batch would wait for it
        self._clock = Clock()
        self._recipe = Recipe(
            shards,
            Locator(shards, list(read.values())),
            Schedule(rows, batch_size, drop_remainder, rank, world_size),
            Order(
                shuffle,
                integer("seed", seed, 0),
                integer_or_none("window", window, batch_size),
                integer_or_none("shards_at_once", shards_at_once, 1),
                bucket_by,
            ),
            mixture,
            columns=selected,
            outputs=with_added(selected, masks=masks, valid=not drop_remainder),
            bucket_column=measured[0] if measured else None,
            pad_to_multiple=integer("pad_to_multiple", pad_to_multiple, 1),
            masks=masks,
            collate=collate,
            augment=augment,
            augment_tf=augment_tf,
            prefetch=integer_or_none("prefetch", prefetch, 0),
        )

    @property
    def steps(self) -> int:
        """Batches per epoch, the same on every rank."""
        return self._recipe.schedule.steps

    @property
    def repeats(self) -> dict[Value, float]:
        """How often an epoch goes through each part of the mix, by value. Empty without `mix`."""
        mixture, rows = self._recipe.mixture, self.steps * self._recipe.schedule.batch_size
        return mixture.repeats(rows) if mixture else {}

    @property
    def rank(self) -> int:
        return self._recipe.schedule.rank

    @property
    def world_size(self) -> int:
        return self._recipe.schedule.world_size

    @property
    def timing(self) -> Timing:
        """Of the pass that began last, so far."""
        return self._clock.timing

    def __len__(self) -> int:
        return self.steps

    def __iter__(self) -> NoReturn:
        raise TypeError("A feed has many epochs. Name one: `for batch in feed.epoch(0)`.")

    def epoch(self, epoch: int = 0, start_step: int = 0) -> Batches:
        """One epoch as dicts of NumPy arrays, which are the caller's to keep and to change.

        The steps before `start_step` are not read.
        """
        return self._batches(self._span(epoch, start_step, None))

    def repeat(self, steps: int, start: int = 0) -> Batches:
        """`steps` batches from one epoch after another, leaving out the first `start` of all."""
        epoch, step = divmod(integer("start", start, 0), self.steps or 1)
        return self._batches(self._span(epoch, step, integer("steps", steps, 0)))

    def resume(self, state: Mapping[str, Any]) -> Batches:
        """The batches that an iterator had left when it gave `state`, on any number of ranks.

        Raises ConfigError if the state is of other data or another order.
        """
        return self._batches(restore(self._recipe, state))

    def position(self, state: Mapping[str, Any]) -> tuple[int, int]:
        """The epoch and start step to give `to_tf` or `to_torch`, checked as in `resume`."""
        span = restore(self._recipe, state)
        return span.epoch, span.step

    def to_tf(
        self,
        epoch: int = 0,
        start_step: int = 0,
        *,
        steps: int | None = None,
        inputs: str | Sequence[str] | None = None,
        label: str | None = None,
        device: str | None = None,
    ) -> "tf.data.Dataset":
        """A dataset whose first pass is `epoch` from `start_step`, and each later one the next.

        With `steps`, a pass is that many batches across epochs, and the next goes on from there.

        Elements are the features: a dict of `inputs` (by default all other columns), or one tensor
        if `inputs` is a single name. With `label` they are `(features, label)`, followed by `valid`
        as the sample weight where batches hold it. They are prefetched onto `device`, if given.
        """
        from shardline.feed.tf.adapter import as_dataset

        span = self._span(epoch, start_step, steps)
        return as_dataset(
            self._recipe, self._begin, span, inputs=inputs, label=label, device=device
        )

    def to_torch(
        self,
        epoch: int = 0,
        start_step: int = 0,
        *,
        steps: int | None = None,
        device: "str | torch.device" = "cpu",
    ) -> "TorchBatches":
        """Dicts of tensors on `device`, with text as lists. Passes follow on as in `to_tf`."""
        self._refuse_augment_tf()
        from shardline.feed.torch import TorchBatches

        return TorchBatches(self._recipe, self._begin, self._span(epoch, start_step, steps), device)

    def _span(self, epoch: int, start_step: int, steps: int | None) -> Span:
        epoch, step = integer("epoch", epoch, 0), integer("start_step", start_step, 0, self.steps)
        if steps is None:
            return Span(epoch, step, self.steps - step, self.steps)
        if integer("steps", steps, 0) and not self.steps:
            schedule = self._recipe.schedule
            raise ConfigError(
                f"steps={steps}, but {schedule.rows} rows make no batch of {schedule.batch_size} "
                "to repeat. Lower batch_size."
            )
        return Span(epoch, step, int(steps), self.steps, repeats=True)

    def _batches(self, span: Span) -> Batches:
        self._refuse_augment_tf()
        return Batches(Progress(self._recipe, span), self._begin)

    def _begin(self, steps: range) -> Blocks:
        blocks = Blocks(self._recipe, steps)
        self._clock = blocks.clock
        return blocks

    def _refuse_augment_tf(self) -> None:
        if self._recipe.augment_tf is not None:
            raise ConfigError(
                "`augment_tf` runs only inside `to_tf`. For NumPy or torch batches, use `augment`."
            )
