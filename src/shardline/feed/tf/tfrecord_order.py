"""Which records a rank reads in an epoch, and in what order.

Dealing out whole files would starve some ranks. Instead an epoch lays the files end to end in a
ring, and each rank takes an equal arc of it: whole files, and a part of one at either end.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, TypeAlias

import numpy as np
import tensorflow as tf

from shardline.feed.order.schedule import Schedule
from shardline.feed.tf.elements import traced

Dataset: TypeAlias = tf.data.Dataset

OPEN_FILES = 16  # not AUTOTUNE, under which the order would depend on the number of cores
READ_BYTES = 256 << 10
BLOCKS_AHEAD = 8


@dataclass(frozen=True)
class Reading:
    """One rank's way through files of `rows` records each."""

    paths: Sequence[str]
    rows: Sequence[int]
    schedule: Schedule
    shuffle: bool
    seed: int
    window: int

    def passes(
        self, epoch: int, start_step: int, block_steps: int, parse: Callable[[Dataset], Dataset]
    ) -> Dataset:
        """What `parse` makes of blocks: the records of up to `block_steps` steps, and their seeds.

        Each pass is the next epoch. TensorFlow optimises a dataset's functions anew for each pass.
        So the order is drawn outside them, and the reading starts before `parse` is optimised.
        """
        size = self.schedule.rank_batch_size

        @traced
        def plan(current: tf.Tensor) -> tuple[Any, ...]:
            arc, of_buffer, seeds = self._draw(current)
            first = start_step * tf.cast(current == epoch, tf.int64)
            return arc, of_buffer, seeds[first:], first

        with tf.device("CPU"):
            # Not a variable, which a distribution strategy would mirror across its workers.
            plans = _untuned(Dataset.counter(epoch).map(plan))

        @traced
        def one_pass(_: tf.Tensor) -> Dataset:
            # tf.data's optimiser crashes where an argument is one of an op's several outputs.
            arc, of_buffer, seeds, first = tf.nest.map_structure(tf.identity, plans.get_next())
            files = Dataset.from_tensor_slices(arc)
            records = files.interleave(_read, cycle_length=OPEN_FILES if self.shuffle else 1)
            if self.shuffle:
                records = _shuffled(records, min(self.window, max(self._share, 1)), of_buffer)
            if start_step:
                records = records.skip(first * size)
            blocks = _untuned(records.batch(block_steps * size).prefetch(BLOCKS_AHEAD))
            by_block = Dataset.from_tensor_slices(seeds).batch(block_steps)
            return parse(by_block.map(traced(lambda some: (blocks.get_next(), some))))

        return Dataset.range(1).flat_map(one_pass)

    def _draw(self, epoch: tf.Tensor) -> tuple[Any, ...]:
        """An epoch's arc, the seed of its buffer, and those of its steps."""
        key = np.random.SeedSequence(self.seed).generate_state(1, np.uint64).view(np.int64)[0]
        shared = tf.stack([tf.constant(key), epoch])
        own = tf.random.fold_in(shared, tf.constant(self.schedule.rank, tf.int64))
        of_buffer, of_steps = tf.unstack(tf.random.split(own))
        return (
            self.arc(shared),
            tuple(tf.unstack(of_buffer)),
            tf.random.split(of_steps, self.schedule.steps),
        )

    @property
    def _share(self) -> int:
        return self.schedule.steps * self.schedule.rank_batch_size

    def arc(self, seed: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor, tf.Tensor]:
        """This rank's files, with the number of records to skip and to take in each."""
        order = tf.range(len(self.paths))
        begin = tf.constant(self.schedule.rank * self._share, tf.int64)
        if self.shuffle:
            # The ring is cut at a random row, so that other rows are left out in each epoch.
            of_files, of_cut = tf.unstack(tf.random.split(seed))
            order = tf.random.experimental.stateless_shuffle(order, of_files)
            begin += tf.random.stateless_uniform(
                [], of_cut, 0, max(self.schedule.rows, 1), tf.int64
            )
        twice_round = tf.tile(order, [2])
        rows = tf.gather(tf.constant(self.rows, tf.int64), twice_round)
        starts = tf.cumsum(rows, exclusive=True)
        skip = tf.maximum(begin - starts, 0)
        take = tf.minimum(begin + self._share - starts, rows) - skip
        paths = tf.gather(tf.constant(self.paths, tf.string), twice_round)
        return paths[take > 0], skip[take > 0], take[take > 0]


def _untuned(dataset: Dataset) -> tf.data.Iterator:
    """An iterator that starts at once, and without the autotuner, which would time each record.

    Options hold for a whole pipeline. These stay with this iterator, and never reach the user's.
    """
    options = tf.data.Options()
    options.autotune.enabled = False
    options.experimental_optimization.apply_default_optimizations = False
    options.experimental_warm_start = True
    return iter(dataset.with_options(options))


@traced
def _read(path: tf.Tensor, skip: tf.Tensor, take: tf.Tensor) -> Dataset:
    """A part of a file. `tf.data.TFRecordDataset` would build a further function for each file."""
    file = tf.raw_ops.TFRecordDataset(filenames=path, compression_type="", buffer_size=READ_BYTES)
    records = tf.data.experimental.from_variant(file, tf.TensorSpec([], tf.string))
    # TensorFlow reads a file that is cut between two records as a shorter one.
    return records.skip(skip).take(take).apply(tf.data.experimental.assert_cardinality(take))


def _shuffled(records: Dataset, window: int, seed: Sequence[tf.Tensor]) -> Dataset:
    """`Dataset.shuffle`, without the process's global random seed that it would mix in."""
    shuffled = tf.raw_ops.ShuffleDataset(
        input_dataset=tf.data.experimental.to_variant(records),
        buffer_size=window,
        seed=seed[0],
        seed2=seed[1],
        reshuffle_each_iteration=False,
        output_types=[tf.string],
        output_shapes=[[]],
    )
    return tf.data.experimental.from_variant(shuffled, records.element_spec)
