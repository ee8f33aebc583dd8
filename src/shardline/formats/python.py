"""Arrow columns as Python's and NumPy's values."""

from collections.abc import Callable
from itertools import pairwise
from typing import Any

import numpy as np
import pyarrow as pa

from shardline.formats.arrays import selectable
from shardline.formats.arrow import one_array
from shardline.formats.shapes import axes_of, holds_arrays, is_any_list, is_array


def to_python(column: pa.ChunkedArray) -> list[Any]:
    """The column as Python values. Tensors and other arrays come as NumPy arrays of their shape."""
    if not holds_arrays(column.type):
        return column.to_pylist()
    if is_array(column.type):
        return [None if row is None else row.copy() for row in to_numpy(column)]
    return [row for chunk in column.chunks for row in _rows(chunk, to_python)]


def to_numpy(column: pa.ChunkedArray) -> np.ndarray:
    """A read-only view if NumPy has the column's layout, and otherwise an array of objects.

    A column with nulls comes as objects, at any depth. Arrow itself would turn the integers beside
    a null into floats.
    """
    array = one_array(column)
    kind = array.type
    if array.null_count or pa.types.is_struct(kind) or pa.types.is_map(kind):
        return _objects(_rows(array, to_numpy))
    if isinstance(kind, pa.FixedShapeTensorType):
        flat = to_numpy(pa.chunked_array([array.storage.flatten()]))
        axes = kind.permutation or range(len(kind.shape))
        return flat.reshape(len(array), *kind.shape).transpose(0, *(a + 1 for a in axes))
    if pa.types.is_fixed_size_list(kind) and not (is_array(kind) and _varies(kind.value_type)):
        inner = to_numpy(pa.chunked_array([array.flatten()]))
        return inner.reshape(len(array), kind.list_size, *inner.shape[1:])
    if is_any_list(kind):
        is_plain = pa.types.is_integer(kind.value_type) or pa.types.is_floating(kind.value_type)
        if is_plain and not array.flatten().null_count:
            return array.to_numpy(zero_copy_only=False)
        rows = _rows(array, to_numpy)
        return _objects(list(map(_stacked, rows)) if is_array(kind) else rows)
    if pa.types.is_time(kind):  # `to_numpy` raises on nanoseconds
        return _objects(array.to_pylist())
    return array.to_numpy(zero_copy_only=False)


def _rows(array: pa.Array, read: Callable[[pa.ChunkedArray], Any]) -> list[Any]:
    """The rows of an array that nests or has nulls, with what they hold converted by `read`."""
    if array.null_count:
        present = selectable(array).drop_null()
        rows = iter(read(pa.chunked_array([present])) if len(present) else ())
        return [next(rows) if valid else None for valid in array.is_valid().to_pylist()]
    if pa.types.is_struct(array.type) and array.type.num_fields:
        members = [
            read(pa.chunked_array([member])) if is_nested(member.type) else member.to_pylist()
            for member in array.flatten()
        ]
        return [dict(zip(array.type.names, row, strict=True)) for row in zip(*members, strict=True)]
    if pa.types.is_struct(array.type) or pa.types.is_map(array.type):
        return array.to_pylist()
    items = read(pa.chunked_array([array.flatten()]))
    ends = np.cumsum(array.value_lengths().to_numpy()).tolist()
    return [items[start:end] for start, end in pairwise([0, *ends])]


def _stacked(slices: np.ndarray) -> np.ndarray:
    """Stack a row's slices into one array. They come separately if a later axis varies by row."""
    is_apart = slices.dtype == object and slices.ndim == 1
    shapes = {getattr(each, "shape", ()) for each in slices} if is_apart else set()
    return np.stack(list(slices)) if len(shapes) == 1 and () not in shapes else slices


def _objects(rows: list[Any]) -> np.ndarray:
    return np.fromiter(rows, object, len(rows))


def _varies(kind: pa.DataType) -> bool:
    return None in axes_of(kind)[0]


def is_nested(kind: pa.DataType) -> bool:
    return bool(getattr(kind, "storage_type", kind).num_fields)
