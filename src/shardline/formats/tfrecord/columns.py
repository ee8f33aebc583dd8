"""Arrow arrays taken apart into flat values with row offsets, and put together again."""

from dataclasses import dataclass

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from shardline.formats.arrays import selectable, take_values
from shardline.formats.arrow import lengths_of, plain
from shardline.formats.schema import is_list

Bytes = NDArray[np.uint8]
Indices = NDArray[np.int64]


@dataclass(frozen=True)
class Column:
    """Row `i` holds `values[offsets[i]:offsets[i + 1]]`, or is null and holds none."""

    present: NDArray[np.bool_]
    offsets: Indices
    values: pa.Array

    @classmethod
    def of_nulls(cls, rows: int) -> "Column":
        return cls(np.zeros(rows, np.bool_), np.zeros(rows + 1, np.int64), pa.nulls(0))

    def rows(self, start: int, stop: int) -> "Column":
        offsets = self.offsets[start : stop + 1]
        values = self.values.slice(offsets[0], offsets[-1] - offsets[0])
        return Column(self.present[start:stop], offsets - offsets[0], values)

    def row_of(self, value: int) -> int:
        return int(np.searchsorted(self.offsets, value, side="right")) - 1


def offsets_of(counts: NDArray[np.integer] | NDArray[np.bool_]) -> Indices:
    offsets = np.zeros(len(counts) + 1, np.int64)
    np.cumsum(counts, out=offsets[1:])
    return offsets


def flatten(array: pa.Array) -> Column:
    """`array` without its nesting. A null within a row stays, as a null for each of its values."""
    array = plain(array)
    if array.null_count:
        present = array.is_valid().to_numpy(zero_copy_only=False)
        offsets = offsets_of(present)
    else:
        present, offsets = np.ones(len(array), np.bool_), np.arange(len(array) + 1, dtype=np.int64)
    if is_list(array.type):
        offsets = offsets_of(lengths_of(array))
        array = plain(array.flatten())
    elif array.null_count:
        array = selectable(array).drop_null()
    while pa.types.is_fixed_size_list(array.type):
        size = array.type.list_size
        offsets *= size
        inner = plain(array.flatten())
        if array.null_count:  # which Arrow's flatten leaves out
            valid = np.repeat(array.is_valid().to_numpy(zero_copy_only=False), size)
            inner = selectable(inner).take(pa.array(valid.cumsum() - 1, mask=~valid))
        array = inner
    return Column(present, offsets, array)


def nest(column: Column, kind: pa.DataType, width: int) -> pa.Array:
    """The reverse of `flatten`, where a row, or each item of a list, has `width` values.

    Raises ArrowInvalid if a value does not fit `kind`. Dictionaries come back as their values.
    """
    if pa.types.is_dictionary(kind):
        return nest(column, kind.value_type, width)
    if is_list(kind):
        items = _items(column.values, kind.value_type)
        lists = pa.LargeListArray if pa.types.is_large_list(kind) else pa.ListArray
        return lists.from_arrays(column.offsets // width, items, mask=pa.array(~column.present))
    rows = _items(column.values, kind)
    if column.present.all():
        return rows
    positions = pa.array(column.offsets[:-1] // width, mask=~column.present)
    return take_values(rows, positions)


def strings_of(values: pa.Array) -> tuple[Indices, Bytes]:
    """The offsets and the bytes of text or binary `values`, whose bytes are not copied."""
    values = values.cast(pa.large_binary())
    if not len(values):
        return np.zeros(1, np.int64), np.empty(0, np.uint8)
    _, offsets, data = values.buffers()
    return (
        np.frombuffer(offsets, np.int64, len(values) + 1, values.offset * 8),
        np.frombuffer(data, np.uint8),
    )


def ticks_of(kind: pa.DataType) -> pa.DataType:
    """The integer type in which a date, time or duration counts its units."""
    return pa.int32() if kind.bit_width == 32 else pa.int64()


def _items(values: pa.Array, kind: pa.DataType) -> pa.Array:
    if pa.types.is_dictionary(kind):
        return _items(values, kind.value_type)
    if isinstance(kind, pa.FixedShapeTensorType):
        return pa.ExtensionArray.from_storage(kind, _items(values, kind.storage_type))
    if pa.types.is_fixed_size_list(kind):
        return pa.FixedSizeListArray.from_arrays(_items(values, kind.value_type), kind.list_size)
    if pa.types.is_temporal(kind):
        return values.cast(ticks_of(kind)).view(kind)
    if pa.types.is_null(kind) and not len(values):
        return pa.nulls(0)
    items = values.cast(kind)
    unchecked = kind in (pa.bool_(), pa.float16()) and len(values)  # Arrow lets these lose data
    if unchecked and not np.array_equal(items, values, equal_nan=True):
        raise pa.ArrowInvalid(f"a value does not fit {kind}")
    return items
