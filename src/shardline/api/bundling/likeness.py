"""Whether two trials gave the same columns."""

from collections.abc import Mapping
from numbers import Real
from typing import Any

import numpy as np

from shardline.api.serving.maps import Values
from shardline.formats.python import to_python

Observed = dict[str, Any]


def as_lists(values: Values) -> Observed:
    return {name: to_python(column) for name, column in values.items()}


def differing(one: Mapping[str, Any], other: Mapping[str, Any], roughly: bool = False) -> set[str]:
    """The columns of `one` that `other` lacks, or has with other values.

    `roughly` allows for what another batch may change: the rounding, and padding at either end.
    """
    return {name for name in one if name not in other or not _same(one[name], other[name], roughly)}


def _same(one: Any, other: Any, roughly: bool) -> bool:
    if isinstance(one, Mapping) and isinstance(other, Mapping):
        return one.keys() == other.keys() and not differing(one, other, roughly)
    kinds = [np.dtype(type(each)).kind for each in (one, other) if isinstance(each, Real)]
    if len(kinds) == 2 and "f" in kinds:  # a batch has floats if any of its rows has one
        return one == other or _same(np.array([one], float), np.array([other], float), roughly)
    if not all(isinstance(each, list | tuple | np.ndarray) for each in (one, other)):
        return bool(type(one) is type(other) and one == other)
    if _are_arrays_alike(one, other):
        if one.dtype.kind != "f":
            return np.array_equal(one, other, equal_nan=one.dtype.kind in "Mm")
        slack = 1e-3 if roughly else 1e-6
        return np.allclose(one, other, rtol=slack, atol=slack / 10, equal_nan=True)
    short, long = sorted((one, other), key=len)
    if len(short) < len(long):
        ends = long[: len(short)], long[len(long) - len(short) :]
        return roughly and any(_same(short, end, roughly) for end in ends)
    return all(_same(*pair, roughly) for pair in zip(one, other, strict=True))


def _are_arrays_alike(one: Any, other: Any) -> bool:
    are_arrays = isinstance(one, np.ndarray) and isinstance(other, np.ndarray)
    return are_arrays and one.shape == other.shape and one.dtype == other.dtype != object
