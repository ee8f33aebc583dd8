"""Copies of results. User code may fill the same list, array or tensor again for its next one."""

from collections.abc import Iterable
from copy import copy, deepcopy
from datetime import date, datetime, time, timedelta
from decimal import Decimal
from typing import Any

import numpy as np
import pyarrow as pa

_IMMUTABLE = {type(None), bool, int, float, str, bytes, date, datetime, time, timedelta, Decimal}


def snapshot(value: Any) -> Any:
    """`deepcopy`, but quick for plain values, and complete for tensors and Arrow."""
    kind = type(value)
    if kind in _IMMUTABLE or isinstance(value, np.number | np.bool_):
        return value
    if kind in (list, tuple, set):
        return copy(value) if _are_immutable(value) else kind(map(snapshot, value))
    if isinstance(value, dict):
        copied = copy(value)
        if not _are_immutable(value.values()):
            for key, item in value.items():
                copied[key] = snapshot(item)
        return copied
    if isinstance(value, np.ndarray) and value.dtype != object:
        return value.copy()
    if isinstance(value, pa.Array | pa.ChunkedArray):
        return owned(value)
    if isinstance(value, pa.Table | pa.RecordBatch):
        return kind.from_arrays(list(map(owned, value.columns)), schema=value.schema)
    if hasattr(value, "detach") and hasattr(value, "clone"):  # torch
        return value.detach().clone()
    if isinstance(value, memoryview):
        return value.tobytes()
    try:
        return deepcopy(value)
    except TypeError:  # such as a generator or an open file
        return value


def owned(column: Any, inputs: Iterable[pa.ChunkedArray] = ()) -> Any:
    """An Arrow column that nothing can write to: a copy, unless it is part of one of `inputs`.

    Arrow wraps a NumPy array without copying it, and does not tell when it has done so.
    """
    if any(column is given or _is_part_of(column, given) for given in inputs):
        return column
    if isinstance(column, pa.ChunkedArray):
        return pa.chunked_array([pa.concat_arrays([chunk]) for chunk in column.chunks], column.type)
    return pa.concat_arrays([column])


def _is_part_of(column: pa.Array | pa.ChunkedArray, given: pa.ChunkedArray) -> bool:
    if column.type != given.type:
        return False
    around = _spans(given)
    return all(
        any(low <= start and end <= high for low, high in around) for start, end in _spans(column)
    )


def _spans(column: pa.Array | pa.ChunkedArray) -> list[tuple[int, int]]:
    buffers = (each for chunk in getattr(column, "chunks", [column]) for each in chunk.buffers())
    return [(each.address, each.address + each.size) for each in buffers if each]


def _are_immutable(values: Iterable[Any]) -> bool:
    return _IMMUTABLE.issuperset(map(type, values))
