"""Columns that hold an array in each row: a tensor if all have one shape, or else nested lists.

In nested lists, an axis that varies is a list, and any other is a list of fixed size. So arrays of
shape (n, 65) are `list<fixed_size_list<float>[65]>`, which the feed pads. The item field of such a
list has a special name, which tells a later stage to hand the rows over as arrays again.
"""

from collections.abc import Sequence

import numpy as np
import pyarrow as pa

from shardline.formats.arrays import Values, selectable, take_values
from shardline.formats.casting import fields_of, recast

Axes = list[int | None]

_MEMBER = "slice"


def is_any_list(kind: pa.DataType) -> bool:
    return isinstance(kind, pa.ListType | pa.LargeListType | pa.FixedSizeListType)


def is_array(kind: pa.DataType) -> bool:
    """Whether a value of `kind` is an array, as opposed to a list of lists."""
    is_tensor = isinstance(kind, pa.FixedShapeTensorType)
    return is_tensor or (is_any_list(kind) and kind.value_field.name == _MEMBER)


def holds_arrays(kind: pa.DataType) -> bool:
    members = (field.type for field in fields_of(kind))
    return is_array(kind) or any(map(holds_arrays, members))


def axes_of(kind: pa.DataType) -> tuple[Axes, pa.DataType]:
    """The size of each axis, or None where it varies, and the type of the scalars."""
    if isinstance(kind, pa.FixedShapeTensorType):
        return list(kind.shape), kind.value_type
    if not is_any_list(kind):
        return [], kind
    inner, scalar = axes_of(kind.value_type)
    return [getattr(kind, "list_size", None), *inner], scalar


def nested_type(axes: Sequence[int | None], scalar: pa.DataType) -> pa.DataType:
    for size in reversed(axes):
        scalar = pa.list_(pa.field(_MEMBER, scalar), size or -1)
    return scalar


def nested(scalars: pa.Array, shapes: np.ndarray) -> pa.Array:
    """Nested lists of the given `shapes`, one row each, from all their scalars laid end to end."""
    for axis in reversed(range(shapes.shape[1])):
        sizes = shapes[:, axis]
        size = int(sizes[0]) if (sizes == sizes[0]).all() else None
        kind = nested_type([size], scalars.type)
        if size:
            scalars = pa.FixedSizeListArray.from_arrays(scalars, type=kind)
        else:
            ends = np.cumsum(np.repeat(sizes, shapes[:, :axis].prod(axis=1)))
            scalars = pa.ListArray.from_arrays(np.append(0, ends), scalars, type=kind)
    return scalars


def cast(array: pa.Array, kind: pa.DataType) -> pa.Array:
    """`array.cast(kind)`, for tensors too: Arrow would flatten them."""
    if array.null_count == len(array):
        return pa.nulls(len(array), kind)
    if not isinstance(array.type, pa.FixedShapeTensorType) or array.type == kind:
        return recast(selectable(array), kind)
    shape, rows = array.type.shape, array.storage
    if array.type.permutation and array.type.permutation != sorted(array.type.permutation):
        raise pa.ArrowInvalid("the tensors have their axes permuted")
    if isinstance(kind, pa.FixedShapeTensorType) and kind.shape == shape:
        return pa.ExtensionArray.from_storage(kind, rows.cast(kind.storage_type))
    present = nested(rows.flatten(), np.tile(shape, (len(rows) - rows.null_count, 1)))
    missing = rows.is_null().to_numpy(zero_copy_only=False)
    return with_nulls(recast(selectable(present), kind), missing)


def with_nulls(present: Values, missing: np.ndarray) -> Values:
    """The rows of `present` in order, with a null inserted wherever `missing` is true."""
    if not missing.any():
        return present
    return take_values(present, pa.array(np.cumsum(~missing) - 1, mask=missing))
