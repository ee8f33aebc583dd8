"""The feed that reads TFRecord shards through TensorFlow's own ops."""

import os
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

import pyarrow as pa

from shardline.feed.gather.columns import PadValue, select, with_added
from shardline.feed.options import integer, require_flags, require_functions
from shardline.feed.order.ranks import find_rank
from shardline.feed.order.schedule import Schedule
from shardline.feed.recipe import AugmentTf

if TYPE_CHECKING:
    import tensorflow as tf

WINDOW = 10_000
BLOCK_BYTES, BLOCK_STEPS = 1 << 20, 16  # the most that is parsed at once, unless it is one batch


@dataclass(frozen=True)
class TFRecords:
    """Files written from `schema`. `path(i)` holds `rows[i]` records, and is checked."""

    schema: pa.Schema
    rows: Sequence[int]
    path: Callable[[int], Path]


class TFRecordFeed:
    """Batches like `Feed.to_tf`'s, made with no call into Python.

    Ranks read disjoint rows and make the same number of steps, however the rows lie in files. An
    epoch leaves out fewer than `batch_size` rows. Its order is fixed by the seed, the epoch and
    `world_size`, and mixes rows through a buffer of `window`: it is not a global permutation.

    `augment_tf(batch, seed)` gets a dict of tensors and a seed for TensorFlow's stateless random
    ops, which differs by epoch, step and rank.

        model.fit(data.tfrecord_feed(128).to_tf(inputs="input_ids", label="label"), epochs=3)
    """

    def __init__(
        self,
        files: TFRecords,
        *,
        batch_size: int = 128,
        shuffle: bool = True,
        seed: int = 0,
        rank: int | None = None,
        world_size: int | None = None,
        columns: Sequence[str] | None = None,
        pad_value: float | Mapping[str, PadValue] = 0,
        pad_to_multiple: int = 1,
        masks: bool = False,
        window: int | None = None,
        augment_tf: AugmentTf | None = None,
    ) -> None:
        require_flags(shuffle=shuffle, masks=masks)
        require_functions(augment_tf=augment_tf)
        batch_size = integer("batch_size", batch_size, 1)
        self.rank, self.world_size = find_rank(rank, world_size)
        self._files = files
        self._schedule = Schedule(sum(files.rows), batch_size, True, self.rank, self.world_size)
        self._shuffle = shuffle
        self._seed = integer("seed", seed, 0)
        self._window = WINDOW if window is None else integer("window", window, 1)
        self._columns = select(files.schema, columns, pad_value)
        with_added(self._columns, masks=masks, valid=False)  # refuses a mask's name if it is taken
        self._pad_to_multiple = integer("pad_to_multiple", pad_to_multiple, 1)
        self._masks = masks
        self._augment = augment_tf

    @property
    def steps(self) -> int:
        """Batches per epoch, the same on every rank."""
        return self._schedule.steps

    def __len__(self) -> int:
        return self.steps

    def to_tf(
        self,
        epoch: int = 0,
        start_step: int = 0,
        *,
        inputs: str | Sequence[str] | None = None,
        label: str | None = None,
        device: str | None = None,
    ) -> "tf.data.Dataset":
        """As `Feed.to_tf`, but the steps before `start_step` are read, though not parsed."""
        epoch = integer("epoch", epoch, 0)
        start_step = integer("start_step", start_step, 0, self.steps)
        files, rows = self._files, self._schedule.rank_batch_size
        paths = [str(files.path(index)) for index in range(len(files.rows))]

        import tensorflow as tf

        from shardline.feed.tf.elements import SEED, Tensors, augmented, element_names, onto, traced
        from shardline.feed.tf.tfrecord_order import Reading
        from shardline.feed.tf.tfrecord_parse import Parsing

        reading = Reading(
            paths, files.rows, self._schedule, self._shuffle, self._seed, self._window
        )
        parsing = Parsing(files.schema, self._columns, rows, self._pad_to_multiple, self._masks)

        def batches(finish: Callable[[Tensors], Any]) -> tf.data.Dataset:
            parse = partial(parsing.batches, finish=finish)
            return reading.passes(epoch, start_step, self._block_steps(paths), parse)

        def element(batch: Tensors) -> Any:
            known = [name for name in batch if name != SEED]
            names = element_names(known, inputs, label, weighted=False)
            return tf.nest.map_structure(batch.get, names)

        if (augment := self._augment) is None:
            dataset = batches(element)
        else:
            finish = traced(lambda batch: element(augmented(augment, batch, has_valid=False)))
            dataset = batches(dict).map(finish, tf.data.AUTOTUNE, deterministic=True)
        if start_step == 0:  # or the first pass is shorter than the others
            dataset = dataset.apply(tf.data.experimental.assert_cardinality(self.steps))
        return onto(device, dataset.prefetch(tf.data.AUTOTUNE))

    def _block_steps(self, paths: Sequence[str]) -> int:
        """How many batches are parsed at once."""
        record = sum(map(os.path.getsize, paths)) / max(self._schedule.rows, 1)
        fitting = BLOCK_BYTES // max(record * self._schedule.rank_batch_size, 1)
        return max(1, min(int(fitting), BLOCK_STEPS))
