"""A column that user code returns, as Arrow, with no value changed on the way."""

from collections.abc import Sequence
from contextlib import suppress
from datetime import datetime
from numbers import Real
from typing import Any

import numpy as np
import pyarrow as pa

from shardline.errors import DataError
from shardline.formats.arrays import from_numpy

_ARROW_ERRORS = (pa.ArrowException, OverflowError, TypeError, ValueError)
_KINDS = (bool | np.bool_, Real, str, bytes | bytearray, list | tuple | np.ndarray, dict, datetime)


def to_arrow(name: str, values: Any, was: pa.DataType | None) -> pa.Array | pa.ChunkedArray:
    """A returned column. Python values that fit the type it `was` exactly keep that type."""
    if isinstance(values, pa.Array | pa.ChunkedArray):
        is_encoded = pa.types.is_dictionary(values.type)
        return values.cast(values.type.value_type) if is_encoded else values
    if hasattr(values, "__array__") and not hasattr(values, "iloc"):
        values = np.asarray(values)
    is_column = isinstance(values, Sequence) or np.ndim(values) > 0
    if isinstance(values, str | bytes) or not is_column:
        raise DataError(
            f"column {name!r} is one {type(values).__name__}. Return a list or an array with a "
            "value for each row, or set `batched: false`."
        )
    try:
        if hasattr(values, "iloc") and values.dtype != object:  # a pandas Series
            return to_arrow(name, pa.array(values), was)
        if isinstance(values, np.ndarray) and values.dtype.kind not in "OS":
            return from_numpy(values)
        return _from_objects(values if isinstance(values, list) else list(values), was)
    except _ARROW_ERRORS as error:
        kinds = sorted({type(value).__name__ for value in values if value is not None})
        raise DataError(
            f"column {name!r} cannot be stored. It holds {' and '.join(kinds)} ({error}). "
            "Give it one type: numbers, text, bytes, arrays, or lists or dicts of them."
        ) from None


def _from_objects(values: list[Any], was: pa.DataType | None) -> pa.Array | pa.ChunkedArray:
    if was is not None and pa.types.is_map(was):
        with suppress(*_ARROW_ERRORS):
            if (pairs := pa.array(values, was)).to_pylist() == values:
                return pairs
    _refuse_mixed(values)
    first = next((value for value in values if value is not None), None)
    if isinstance(first, np.ndarray) and first.ndim > 1:
        return _from_tensors(values, first.shape)
    if was is not None and pa.types.is_uint64(was) and isinstance(first, int):
        with suppress(*_ARROW_ERRORS):
            if all(isinstance(value, int | None) for value in values):
                return pa.array(values, was)  # Arrow would try int64, and overflow
    array = _with_nanoseconds(pa.array(values), values)
    if was is not None and was != array.type and _family(was) == _family(array.type):
        with suppress(*_ARROW_ERRORS):
            kept = array.cast(was)
            if kept.cast(array.type).equals(array):
                return kept
    return array


def _with_nanoseconds(array: pa.Array, values: list[Any]) -> pa.Array:
    """Left to infer a type, Arrow cuts the times of pandas to microseconds."""
    if pa.types.is_timestamp(array.type) and any(getattr(v, "nanosecond", 0) for v in values):
        return pa.array(values, pa.timestamp("ns", array.type.tz))
    if pa.types.is_duration(array.type) and any(getattr(v, "nanoseconds", 0) for v in values):
        return pa.array(values, pa.duration("ns"))
    return array


def _refuse_mixed(values: Sequence[Any]) -> None:
    """Arrow would make True a number, text bytes and a time a date, and order a set by chance.

    Of lists and dicts, only the first that holds anything is looked into.
    """
    types = set(map(type, values)) - {type(None)}
    kinds = {next((k for k in _KINDS if issubclass(each, k)), each) for each in types}
    if len(kinds) > 1:
        raise TypeError("one would be turned into the other")
    if kinds & {set, frozenset}:
        raise TypeError("a set has no order: use sorted")
    if datetime in kinds and len({value.tzinfo is None for value in values if value}) > 1:
        raise TypeError("some have a time zone and some have none")
    if any(issubclass(each, list | tuple | dict) for each in types):
        first = next((v for v in values if isinstance(v, list | tuple | dict) and v), ())
        for inner in ([v] for v in first.values()) if isinstance(first, dict) else [first]:
            _refuse_mixed(inner)


def _from_tensors(values: list[Any], shape: tuple[int, ...]) -> pa.Array:
    present = [value for value in values if value is not None]
    if other := {np.shape(value) for value in present} - {shape}:
        raise ValueError(f"arrays of shape {shape} and {min(other)}: resize, or use .tolist()")
    tensors = from_numpy(np.stack(present))
    if len(present) == len(values):
        return tensors
    missing = np.array([value is None for value in values])
    return tensors.take(pa.array(np.cumsum(~missing) - 1, mask=missing))


def _family(kind: pa.DataType) -> str:
    """What Python sees of a type: `int32` and `int64` are both `int`."""
    if pa.types.is_list(kind) or pa.types.is_large_list(kind) or pa.types.is_fixed_size_list(kind):
        return f"list of {_family(kind.value_type)}"
    if pa.types.is_integer(kind):
        return "int"
    if pa.types.is_floating(kind):
        return "float"
    if pa.types.is_timestamp(kind):
        return f"time in {kind.tz}"
    return str(kind).removeprefix("large_").partition("[")[0]
