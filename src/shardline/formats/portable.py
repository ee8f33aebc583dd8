"""The same values in the types that pandas, DuckDB and `datasets` all read from Parquet."""

import numpy as np
import pyarrow as pa

from shardline.formats.arrays import selectable
from shardline.formats.arrow import lengths_of, plain
from shardline.formats.huggingface import tensors_as_lists
from shardline.formats.schema import empty_table


def portable_table(table: pa.Table) -> pa.Table:
    """At any depth, tensors become lists nested by axis, and maps lists of `key` and `value`."""
    return pa.table(list(map(_portable_column, table.columns)), table.schema.names)


def portable_schema(schema: pa.Schema) -> pa.Schema:
    return portable_table(empty_table(schema)).schema


def _portable_column(column: pa.ChunkedArray) -> pa.ChunkedArray:
    return pa.chunked_array(list(map(_portable, column.chunks or [pa.nulls(0, column.type)])))


def _portable(array: pa.Array) -> pa.Array:
    if isinstance(array.type, pa.FixedShapeTensorType):
        return tensors_as_lists(pa.chunked_array([array])).chunk(0)
    if pa.types.is_string_view(array.type):
        return array.cast(pa.large_string())
    array = plain(array)
    kind = array.type
    if pa.types.is_decimal(kind) and kind.bit_width < 128:
        return array.cast(pa.decimal128(kind.precision, kind.scale))
    if not kind.num_fields or pa.types.is_union(kind):
        return array
    mask = array.is_null() if array.null_count else None
    if pa.types.is_struct(kind):
        members = list(map(_portable, array.flatten()))
        return pa.StructArray.from_arrays(members, kind.names, mask=mask)
    if pa.types.is_fixed_size_list(kind) and (size := kind.list_size):
        items = array.values.slice(array.offset * size, len(array) * size)
        return pa.FixedSizeListArray.from_arrays(_portable(items), size, mask=mask)
    lists = pa.LargeListArray if pa.types.is_large_list(kind) else pa.ListArray
    ends = np.append(0, np.cumsum(lengths_of(array)))
    return lists.from_arrays(ends, _portable(selectable(array).flatten()), mask=mask)
