"""The feed as a tf.data.Dataset.

A call from TensorFlow into Python costs more than gathering a batch, so a whole block crosses at
once: each column as one flat array and its batches' shapes. TensorFlow's own ops cut it up again.

`Dataset.from_generator` is avoided on purpose. It sets malloc's trim threshold for the whole
process, after which every large array is paged in afresh.
"""

import functools
import itertools
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import tensorflow as tf
from numpy.typing import NDArray

from shardline.errors import DataError
from shardline.feed.gather.columns import MEND_NULLS
from shardline.feed.passes.batches import Begin
from shardline.feed.passes.exit_gate import ExitGate
from shardline.feed.passes.state import Span
from shardline.feed.recipe import Recipe
from shardline.feed.tf.elements import SEED, Tensors, augmented, element_names, onto, traced
from shardline.feed.tf.spec import Spec, batch_spec, require_match

_BATCHES_CUT_AHEAD = 8

_gate = ExitGate()


def as_dataset(
    recipe: Recipe,
    begin: Begin,
    span: Span,
    *,
    inputs: str | Sequence[str] | None,
    label: str | None,
    device: str | None,
) -> tf.data.Dataset:
    """The dataset that `Feed.to_tf` describes."""
    spec = batch_spec(recipe, span.steps.start)
    has_valid = not recipe.schedule.drop_remainder
    weighted = has_valid and label is not None

    @traced
    def element(batch: Tensors) -> Any:
        names = element_names(list(batch), inputs, label, weighted)
        tensors = tf.nest.map_structure(batch.get, names)
        return (*tensors[:2], tf.cast(tensors[2], tf.float32)) if weighted else tensors

    def batches(spec: Spec, finish: Callable[[Tensors], Any]) -> tf.data.Dataset:
        blocks = _packed_blocks(recipe, begin, span, spec)
        return blocks.flat_map(traced(lambda *packed: _unpack(spec, packed, finish)))

    if (augment := recipe.augment_tf) is None:
        used = tf.nest.flatten(element_names(list(spec), inputs, label, weighted))
        dataset = batches({name: spec[name] for name in used}, element)
    else:
        dataset = batches({**spec, SEED: tf.TensorSpec([2], tf.int64)}, dict).map(
            traced(lambda batch: element(augmented(augment, batch, has_valid))),
            num_parallel_calls=None if recipe.prefetch == 0 else tf.data.AUTOTUNE,
            deterministic=None if recipe.prefetch == 0 else True,
        )
    if span.count == span.next_pass().count:
        dataset = dataset.apply(tf.data.experimental.assert_cardinality(span.count))
    if recipe.prefetch != 0:
        dataset = dataset.prefetch(_BATCHES_CUT_AHEAD)
    return onto(device, dataset)


def _packed_blocks(recipe: Recipe, begin: Begin, span: Span, spec: Spec) -> tf.data.Dataset:
    """Each pass asks Python where it starts, and then for one block after another."""
    spans = itertools.accumulate(itertools.repeat(span), lambda last, _: last.next_pass())
    types = [kind for column in spec.values() for kind in (column.dtype, tf.int64)]
    stored = {name: column for name, column in spec.items() if name != SEED}
    # TensorFlow does not tell when a pass is abandoned, so later ones push it out.
    blocks_of = functools.lru_cache(maxsize=2)(begin)

    @_gate.guard
    def start_pass() -> NDArray[np.int64]:
        steps = next(spans).steps
        return np.array([steps.start, steps.stop, *blocks_of(steps).pace()], np.int64)

    @_gate.guard
    def make(start: int, stop: int, first: int, size: int) -> list[NDArray[Any]]:
        blocks, steps = blocks_of(range(start, stop)), range(first, min(first + size, stop))
        batches = list(blocks.make(steps))
        blocks.clock.hand_over(sum(map(recipe.schedule.rows_in, steps)))
        if steps.stop == stop:
            blocks.close()
        for batch, step in zip(batches, steps, strict=True):
            if recipe.has_numpy_hooks:
                require_match(batch, stored)
            if SEED in spec:
                batch[SEED] = recipe.noise(step).generate_state(2).astype(np.int64)
        columns = {name: [batch[name] for batch in batches] for name in spec}
        join = _concatenated if recipe.has_numpy_hooks else _block_of
        return [part for name, own in columns.items() for part in _pack(name, join(own), own)]

    @traced
    def one_pass(_: tf.Tensor) -> tf.data.Dataset:
        pace = tf.reshape(tf.numpy_function(start_pass, [], tf.int64), [4])
        # Under op determinism TensorFlow rewrites `prefetch`, and fails on an output of `unstack`.
        start, stop, size, ahead = (pace[index] for index in range(4))
        fetch = traced(lambda first: tf.numpy_function(make, [start, stop, first, size], types))
        return tf.data.Dataset.range(start, stop, size).map(fetch).prefetch(ahead)

    return tf.data.Dataset.range(1).flat_map(one_pass)


def _block_of(arrays: list[NDArray[Any]]) -> NDArray[Any]:
    """The array that gathered batches were cut from, if they had one. TensorFlow shares it."""
    block = arrays[0].base
    if not isinstance(block, np.ndarray) or block.nbytes != sum(each.nbytes for each in arrays):
        return _concatenated(arrays)
    return block.reshape(-1).view(arrays[0].dtype)


def _concatenated(arrays: list[NDArray[Any]]) -> NDArray[Any]:
    return np.concatenate(arrays, axis=None)


def _pack(
    name: str, flat: NDArray[Any], arrays: list[NDArray[Any]]
) -> tuple[NDArray[Any], NDArray[np.int64]]:
    """A column's values end to end, and for each batch a line of (start, size, *shape)."""
    if flat.dtype == object and not set(map(type, flat)) <= {str, bytes, np.str_, np.bytes_}:
        raise DataError(
            f"column {name!r} has nulls or Python objects, and a tensor cannot hold them. "
            + MEND_NULLS
        )
    shapes = np.array([array.shape for array in arrays], np.int64)
    sizes = shapes.prod(axis=1)
    return flat, np.column_stack([sizes.cumsum() - sizes, sizes, shapes])


def _unpack(
    spec: Spec, packed: Sequence[tf.Tensor], finish: Callable[[Tensors], Any]
) -> tf.data.Dataset:
    """The batches of one packed block, each passed through `finish`."""
    flats, layouts = packed[::2], packed[1::2]

    @traced
    def cut(*places: tuple[tf.Tensor, ...]) -> Any:
        batch = {}
        for name, flat, (start, size, shape) in zip(spec, flats, places, strict=True):
            batch[name] = tf.reshape(tf.slice(flat, start, size), shape)
            batch[name].set_shape(spec[name].shape)
        return finish(batch)

    places = tuple((layout[:, :1], layout[:, 1:2], layout[:, 2:]) for layout in layouts)
    return tf.data.Dataset.from_tensor_slices(places).map(cut)
