"""The feed as a tf.data.Dataset.

A call from TensorFlow into Python costs more than gathering a batch, so a whole block crosses at
once: each column as one flat array and its batches' shapes. TensorFlow's own ops cut it up again.
"""

from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np
import tensorflow as tf
from numpy.typing import NDArray

from shardline.errors import ConfigError, DataError
from shardline.feed.columns import Batch, Column, require_known


def as_dataset(
    next_pass: Callable[[], Iterator[list[Batch]]],
    columns: Sequence[Column],
    *,
    rows: int | None,
    steps: int | None,
    inputs: str | Sequence[str] | None,
    label: str | None,
    weight: str | None,
    prefetch: bool,
) -> tf.data.Dataset:
    """A dataset that calls `next_pass` on each pass. `rows` and `steps` are None if they vary."""
    by_name = {column.name: column for column in columns}
    names = _element_names(list(by_name), inputs, label, weight)
    used = [by_name[name] for name in dict.fromkeys(tf.nest.flatten(names))]

    def packed_blocks() -> Iterator[tuple[Any, ...]]:
        for block in next_pass():
            yield tuple(zip(*(_pack(column, block) for column in used), strict=True))

    def unpack(flats: Sequence[tf.Tensor], *layouts: Sequence[tf.Tensor]) -> tf.data.Dataset:
        def element(*layout: Sequence[tf.Tensor]) -> Any:
            batch = {}
            for column, flat, start, size, shape in zip(used, flats, *layout, strict=True):
                batch[column.name] = tf.reshape(tf.slice(flat, start, size), shape)
                batch[column.name].set_shape(_static_shape(column, rows))
            if label is not None and weight is not None:
                features, target, valid = tf.nest.map_structure(batch.get, names)
                return features, target, tf.cast(valid, tf.float32)
            return tf.nest.map_structure(batch.get, names)

        return tf.data.Dataset.from_tensor_slices(layouts).map(element)

    signature = tuple(zip(*(_packed_signature(column) for column in used), strict=True))
    dataset = tf.data.Dataset.from_generator(packed_blocks, output_signature=signature)
    dataset = dataset.flat_map(unpack)
    if steps is not None:
        dataset = dataset.apply(tf.data.experimental.assert_cardinality(steps))
    return dataset


def _element_names(
    known: list[str], inputs: str | Sequence[str] | None, label: str | None, weight: str | None
) -> Any:
    """An element of the dataset, with the name of a column in place of each tensor."""
    targets = [] if label is None else [label] if weight is None else [label, weight]
    require_known("label", targets, known)
    if inputs is None:
        inputs = [name for name in known if name not in targets]
    if not inputs:
        raise ConfigError(f"inputs={inputs!r} leaves no features. Name one or more of {known}.")
    require_known("inputs", [inputs] if isinstance(inputs, str) else inputs, known)
    features = inputs if isinstance(inputs, str) else {name: name for name in inputs}
    return (features, *targets) if targets else features


def _pack(column: Column, block: list[Batch]) -> tuple[NDArray[Any], ...]:
    """A column's values end to end, then each batch's start, size and shape."""
    arrays = [batch[column.name] for batch in block]
    flat = np.concatenate(arrays, axis=None)
    if column.holds_strings and None in flat:
        raise DataError(
            f"column {column.name!r} has nulls, and a tensor cannot hold them. "
            "Fill or drop them in a map stage, or leave the column out with columns=[...]."
        )
    shapes = np.array([array.shape for array in arrays], np.int64)
    sizes = shapes.prod(axis=1, keepdims=True)
    return flat, sizes.cumsum(axis=0) - sizes, sizes, shapes


def _packed_signature(column: Column) -> tuple[tf.TensorSpec, ...]:
    flat = tf.TensorSpec([None], tf.string if column.holds_strings else column.dtype)
    per_batch = (1, 1, len(_static_shape(column, None)))
    return flat, *(tf.TensorSpec([None, width], tf.int64) for width in per_batch)


def _static_shape(column: Column, rows: int | None) -> tuple[int | None, ...]:
    return (rows, None, *column.shape) if column.ragged else (rows, *column.shape)
