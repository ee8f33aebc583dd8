"""The feed as a tf.data.Dataset.

A call from TensorFlow into Python costs more than gathering a batch, so a whole block crosses at
once: each column as one flat array and its batches' shapes. TensorFlow's own ops cut it up again.

`Dataset.from_generator` is avoided on purpose. It sets malloc's trim threshold for the whole
process, after which every large array is paged in afresh.
"""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import tensorflow as tf
from numpy.typing import NDArray

from shardline.errors import ConfigError, DataError
from shardline.feed.blocks import Blocks, passes_from
from shardline.feed.columns import VALID, Batch, Column, require_known
from shardline.feed.exit_gate import ExitGate

_BATCHES_CUT_AHEAD = 8

# Autograph has nothing to convert here, and is slow to find that out.
_traced = tf.autograph.experimental.do_not_convert
_gate = ExitGate()


def as_dataset(
    blocks: Blocks,
    columns: Sequence[Column],
    epoch: int,
    start_step: int,
    *,
    inputs: str | Sequence[str] | None,
    label: str | None,
) -> tf.data.Dataset:
    """The dataset that `Feed.to_tf` describes. `columns` are all that a batch holds."""
    schedule = blocks.schedule
    by_name = {column.name: column for column in columns}
    weighted = label is not None and not schedule.drop_remainder
    names = _element_names(list(by_name), inputs, label, weighted)
    used = [by_name[name] for name in dict.fromkeys(tf.nest.flatten(names))]
    rows = None if schedule.ends_short else schedule.rank_batch_size

    @_traced
    def element(batch: dict[str, tf.Tensor]) -> Any:
        tensors = tf.nest.map_structure(batch.get, names)
        return (*tensors[:2], tf.cast(tensors[2], tf.float32)) if weighted else tensors

    dataset = _packed_blocks(blocks, used, epoch, start_step)
    dataset = dataset.flat_map(_traced(lambda *packed: _unpack(used, packed, rows, element)))
    if start_step == 0:  # or the first pass is shorter than the others
        dataset = dataset.apply(tf.data.experimental.assert_cardinality(schedule.steps))
    return dataset if blocks.prefetch == 0 else dataset.prefetch(_BATCHES_CUT_AHEAD)


def _element_names(
    known: list[str], inputs: str | Sequence[str] | None, label: str | None, weighted: bool
) -> Any:
    """An element of the dataset, with the name of a column in place of each tensor."""
    targets = [] if label is None else [label, VALID] if weighted else [label]
    require_known("label", targets, known)
    if inputs is None:
        inputs = [name for name in known if name not in targets]
    if not inputs:
        raise ConfigError(f"inputs={inputs!r} leaves no features. Name one or more of {known}.")
    require_known("inputs", [inputs] if isinstance(inputs, str) else inputs, known)
    features = inputs if isinstance(inputs, str) else {name: name for name in inputs}
    return (features, *targets) if targets else features


def _packed_blocks(
    blocks: Blocks, columns: Sequence[Column], epoch: int, start_step: int
) -> tf.data.Dataset:
    """Each pass asks Python where it starts, and then for one block after another."""
    passes = passes_from(epoch, start_step)
    steps = blocks.schedule.steps
    types = [kind for column in columns for kind in (_dtype(column), tf.int64)]

    @_gate.guard
    def begin() -> NDArray[np.int64]:
        position = next(passes)
        return np.array([*position, *blocks.pace(*position)], np.int64)

    @_gate.guard
    def make(epoch: np.int64, first: np.int64, size: np.int64) -> list[NDArray[Any]]:
        block = blocks.make(int(epoch), range(first, min(int(first + size), steps)))
        return [part for column in columns for part in _pack(column, block)]

    @_traced
    def one_pass(_: tf.Tensor) -> tf.data.Dataset:
        epoch, start, size, ahead = tf.unstack(tf.numpy_function(begin, [], tf.int64), 4)
        fetch = _traced(lambda first: tf.numpy_function(make, [epoch, first, size], types))
        return tf.data.Dataset.range(start, steps, size).map(fetch).prefetch(ahead)

    return tf.data.Dataset.range(1).flat_map(one_pass)


def _pack(column: Column, block: list[Batch]) -> tuple[NDArray[Any], NDArray[np.int64]]:
    """A column's values end to end, and for each batch a line of (start, size, *shape)."""
    arrays = [batch[column.name] for batch in block]
    flat = np.concatenate(arrays, axis=None)
    if column.holds_strings and None in flat:
        raise DataError(
            f"column {column.name!r} has nulls, and a tensor cannot hold them. "
            "Fill or drop them in a map stage, or leave the column out with columns=[...]."
        )
    shapes = np.array([array.shape for array in arrays], np.int64)
    sizes = shapes.prod(axis=1)
    return flat, np.column_stack([sizes.cumsum() - sizes, sizes, shapes])


def _unpack(
    columns: Sequence[Column],
    packed: Sequence[tf.Tensor],
    rows: int | None,
    element: Callable[[dict[str, tf.Tensor]], Any],
) -> tf.data.Dataset:
    """The batches of one packed block, each passed through `element`."""
    flats, layouts = packed[::2], packed[1::2]

    @_traced
    def cut(*places: tuple[tf.Tensor, ...]) -> Any:
        batch = {}
        for column, flat, (start, size, shape) in zip(columns, flats, places, strict=True):
            batch[column.name] = tf.reshape(tf.slice(flat, start, size), shape)
            batch[column.name].set_shape([rows, *[None] * column.ragged, *column.shape])
        return element(batch)

    places = tuple((layout[:, :1], layout[:, 1:2], layout[:, 2:]) for layout in layouts)
    return tf.data.Dataset.from_tensor_slices(places).map(cut)


def _dtype(column: Column) -> tf.DType:
    return tf.string if column.holds_strings else tf.as_dtype(column.dtype)
