"""An error for a forked child that goes on with its parent's tf.data iterator.

The child has none of that iterator's threads, so TensorFlow would wait for them for ever.
"""

import os
from functools import cache
from typing import Any

import tensorflow as tf

from shardline.errors import ConfigError


def refusing_forks(dataset: tf.data.Dataset) -> tf.data.Dataset:
    """The same dataset. The check is in Python, so a dataset that is derived from it has none."""
    dataset.__class__ = _dataset_class(dataset.__class__)  # TensorFlow has no public way to do it
    return dataset


@cache
def _dataset_class(base: Any) -> type:
    def iterate(dataset: Any) -> Any:
        iterator = base.__iter__(dataset)
        iterator.__class__ = _iterator_class(iterator.__class__)
        return iterator

    return type(base.__name__, (base,), {"__iter__": iterate})


@cache
def _iterator_class(base: Any) -> type:
    def take(iterator: Any) -> Any:
        if vars(iterator).setdefault("_started_in", os.getpid()) != os.getpid():
            raise ConfigError(
                "This tf.data iterator was started before the process forked, and cannot go on. "
                "Start the process with `spawn`, or take NumPy batches from `feed.epoch`."
            )
        return base.__next__(iterator)

    return type(base.__name__, (base,), {"__next__": take})
