"""Arrow columns: made from NumPy arrays, and made safe to pick rows from."""

from typing import TypeVar

import numpy as np
import numpy.typing as npt
import pyarrow as pa

from shardline.formats.casting import fields_of, recast, without_views

Values = TypeVar("Values", pa.Array, pa.ChunkedArray)


def from_numpy(values: np.ndarray) -> pa.Array | pa.ChunkedArray:
    """A row for each item of the first axis: a scalar, a list of fixed size, or a tensor.

    What is masked is null. The result may share the memory of `values`.
    """
    if values.ndim == 1:
        return _flat(values)
    shape = values.shape[1:]
    if 0 in shape:
        return pa.array(values.tolist())
    flat = _flat(values.reshape(-1))
    rows = pa.FixedSizeListArray.from_arrays(flat, int(np.prod(shape)))
    if len(shape) == 1:
        return rows
    return pa.ExtensionArray.from_storage(pa.fixed_shape_tensor(flat.type, shape), rows)


def selectable(array: Values) -> Values:
    """The same values, in a form from which `take`, `filter` and `drop_null` pick the right rows.

    In a slice of nested fixed-size lists, Arrow silently picks the wrong rows. So such an array is
    copied. From views of text or bytes, Arrow cannot pick at all, so those get another type.
    """
    array = _unsliced(array)
    return array if (kind := without_views(array.type)) == array.type else recast(array, kind)


def take_rows(table: pa.Table, rows: npt.ArrayLike) -> pa.Table:
    """`table.take(rows)`, for columns of any type."""
    if all(without_views(kind) == kind for kind in table.schema.types):
        return unsliced_table(table).take(rows)
    return pa.table([take_values(column, rows) for column in table.columns], schema=table.schema)


def take_values(values: Values, rows: npt.ArrayLike) -> Values:
    """`values.take(rows)`, for values of any type."""
    return recast(selectable(values).take(rows), values.type)


def unsliced_table(table: pa.Table) -> pa.Table:
    """The same table, with copies of the columns in which Arrow would pick the wrong rows."""
    for place, field in enumerate(table.schema):
        if _nests_fixed_lists(field.type):
            table = table.set_column(place, field, _unsliced(table.column(place)))
    return table


def _unsliced(values: Values) -> Values:
    if not _nests_fixed_lists(values.type):
        return values
    if isinstance(values, pa.ChunkedArray):
        return pa.chunked_array(list(map(_unsliced, values.chunks)), values.type)
    return pa.concat_arrays([values])


def _nests_fixed_lists(kind: pa.DataType, is_inside_one: bool = False) -> bool:
    kind = getattr(kind, "storage_type", kind)
    is_fixed = pa.types.is_fixed_size_list(kind)
    members = (field.type for field in fields_of(kind))
    return (is_fixed and is_inside_one) or any(
        _nests_fixed_lists(member, is_fixed or is_inside_one) for member in members
    )


def _flat(values: np.ndarray) -> pa.Array | pa.ChunkedArray:
    if values.dtype.kind in "SU":  # Arrow would cut each of these at its first NUL.
        return pa.array(values.tolist(), pa.binary() if values.dtype.kind == "S" else pa.string())
    return pa.array(values)
