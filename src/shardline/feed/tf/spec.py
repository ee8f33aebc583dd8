"""The types and static shapes of a feed's batches, as TensorFlow needs them before it runs."""

from contextlib import closing
from dataclasses import replace
from typing import Any

import numpy as np
import tensorflow as tf

from shardline.errors import ConfigError, DataError
from shardline.feed.gather.columns import Batch
from shardline.feed.passes.blocks import Blocks
from shardline.feed.recipe import Recipe
from shardline.formats.schema import is_bytes

SAMPLED_BATCHES = 8

Spec = dict[str, tf.TensorSpec]


def batch_spec(recipe: Recipe, first_step: int) -> Spec:
    """From the schema or, as a NumPy hook may return anything, from a sample of its results."""
    rows = None if recipe.schedule.ends_short else recipe.schedule.rank_batch_size
    stored = {
        column.name: tf.TensorSpec(
            [rows, *[None] * column.ragged, *column.shape], tf_dtype(column.dtype)
        )
        for column in recipe.outputs
    }
    if not recipe.has_numpy_hooks:
        return stored

    sample = _sample(recipe, first_step)
    # Lengths can agree throughout a sample by chance, as when most rows are cut to a limit.
    fixed = {
        column.name
        for column in recipe.outputs
        if not column.ragged and (column.dtype != object or is_bytes(column.scalar))
    }
    spec = {}
    for name, array in sample[0].items():
        shapes = [batch[name].shape for batch in sample if name in batch]
        shape = [sizes[0] if len(set(sizes)) == 1 else None for sizes in zip(*shapes, strict=False)]
        if rows is None and shape:
            shape[0] = None
        if len(shape) > 1 and name not in fixed and fixed != stored.keys():
            shape[1] = None
        spec[name] = tf.TensorSpec(shape, tf_dtype(array.dtype))
    return spec


def require_match(batch: Batch, spec: Spec) -> None:
    """A hook's result must not be read under a type or shape that it does not have."""
    for name, expected in spec.items():
        array = batch.get(name)
        if (
            array is None
            or tf_dtype(array.dtype) != expected.dtype
            or not expected.shape.is_compatible_with(array.shape)
        ):
            found = "nothing" if array is None else f"{array.dtype} {array.shape}"
            raise DataError(
                f"collate or augment returned {found} for column {name!r}, but "
                f"{expected.dtype.name} {expected.shape} in the first batches. For `to_tf`, keep "
                "to one type and shape, or vary the shape in `augment_tf`."
            )


def tf_dtype(dtype: np.dtype[Any]) -> tf.DType:
    return tf.string if dtype.kind == "O" else tf.as_dtype(dtype)


def _sample(recipe: Recipe, first_step: int) -> list[Batch]:
    if not recipe.schedule.steps:
        raise ConfigError(
            f"{recipe.schedule.rows} rows make no batch of {recipe.schedule.batch_size}, so "
            "`to_tf` cannot see what collate or augment returns. Lower batch_size."
        )
    steps = range(first_step, first_step + SAMPLED_BATCHES)
    with closing(Blocks(replace(recipe, prefetch=0), steps)) as blocks:
        return list(blocks.make(steps))
