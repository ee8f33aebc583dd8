"""Arrow columns: made from NumPy arrays, and made safe to pick rows from."""

import numpy as np
import pyarrow as pa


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


def selectable(array: pa.Array) -> pa.Array:
    """The same values, in a form from which `take`, `filter` and `drop_null` pick the right rows.

    In a slice of nested fixed-size lists, Arrow silently picks the wrong rows. So such an array is
    copied, and any other is returned as it is.
    """
    return pa.concat_arrays([array]) if _nests_fixed_lists(array.type) else array


def selectable_table(table: pa.Table) -> pa.Table:
    for place, field in enumerate(table.schema):
        if _nests_fixed_lists(field.type):
            chunks = list(map(selectable, table.column(place).chunks))
            table = table.set_column(place, field, pa.chunked_array(chunks, field.type))
    return table


def _nests_fixed_lists(kind: pa.DataType, is_inside_one: bool = False) -> bool:
    kind = getattr(kind, "storage_type", kind)
    is_fixed = pa.types.is_fixed_size_list(kind)
    members = (kind.field(place).type for place in range(kind.num_fields))
    return (is_fixed and is_inside_one) or any(
        _nests_fixed_lists(member, is_fixed or is_inside_one) for member in members
    )


def _flat(values: np.ndarray) -> pa.Array | pa.ChunkedArray:
    if values.dtype.kind in "SU":  # Arrow would cut each of these at its first NUL.
        return pa.array(values.tolist(), pa.binary() if values.dtype.kind == "S" else pa.string())
    return pa.array(values)
