"""The last steps of a tf.data pipeline, which the Arrow and the TFRecord feed share."""

from collections.abc import Callable, Sequence
from typing import Any

import tensorflow as tf

from shardline.errors import ConfigError
from shardline.feed.gather.columns import VALID, require_known
from shardline.feed.hooks import require_columns
from shardline.feed.recipe import AugmentTf

Tensors = dict[str, tf.Tensor]

SEED = "shardline/seed"  # travels to `augment_tf` as one more column
BATCHES_ON_DEVICE = 2

# Autograph has nothing to convert here, and is slow to find that out.
traced = tf.autograph.experimental.do_not_convert


def onto(device: str | None, dataset: tf.data.Dataset) -> tf.data.Dataset:
    """The dataset, prefetched onto a device if one is named."""
    if device is None:
        return dataset
    known = [found.name.removeprefix("/device:") for found in tf.config.list_logical_devices()]
    try:
        wanted = tf.DeviceSpec.from_string(device)
        name = f"{wanted.device_type}:{wanted.device_index or 0}"
    except (ValueError, AttributeError):
        name = None
    if name not in known:
        raise ConfigError(f"device={device!r}: choose from those that TensorFlow sees, {known}.")
    return dataset.apply(tf.data.experimental.prefetch_to_device(device, BATCHES_ON_DEVICE))


def augmented(augment: AugmentTf, batch: Tensors, has_valid: bool) -> Tensors:
    columns = {name: tensor for name, tensor in batch.items() if name != SEED}
    # Autograph, which is off around it, lets the user write `if` on a tensor.
    result = tf.autograph.to_graph(_call)(augment, columns, batch[SEED])
    require_columns("augment_tf", result)
    return {VALID: batch[VALID], **result} if has_valid else dict(result)


def _call(function: Callable[..., Any], *args: Any) -> Any:
    return function(*args)


def element_names(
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
