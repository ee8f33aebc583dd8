"""From the types of single rows to their column's, and back."""

from collections.abc import Iterable

import numpy as np
import pyarrow as pa

from shardline.formats.arrays import selectable
from shardline.formats.arrow import lengths_of
from shardline.formats.casting import recast
from shardline.formats.schema import conform, is_list, unify
from shardline.formats.shapes import is_any_list, with_nulls


def union(name: str, kinds: Iterable[pa.DataType]) -> pa.DataType:
    """The narrowest type that holds all of `kinds`."""
    wide = pa.null()
    for kind in kinds:
        pair = _unsigned(wide, kind), _unsigned(kind, wide)
        wide = unify(pa.schema({name: each}) for each in pair).field(0).type
    return wide


def widened(name: str, column: pa.ChunkedArray, kind: pa.DataType) -> pa.ChunkedArray:
    if column.type != kind:
        return conform(pa.table({name: column}), pa.schema({name: kind}))[name]
    return column if str(column.type) == str(kind) else recast(column, kind)  # a member's name


def narrowed(array: pa.Array, kind: pa.DataType) -> pa.Array:
    """Values as they were before they were widened from `kind`. Arrow may refuse."""
    if str(array.type) == str(kind):
        return array
    if array.null_count == len(array):
        return pa.nulls(len(array), kind)
    if array.null_count:
        missing = array.is_null().to_numpy(zero_copy_only=False)
        return with_nulls(narrowed(selectable(array).drop_null(), kind), missing)
    if isinstance(kind, pa.FixedShapeTensorType):
        scalars = getattr(array, "storage", array)
        while is_any_list(scalars.type):
            scalars = scalars.flatten()
        scalars = narrowed(scalars, kind.value_type)
        rows = pa.FixedSizeListArray.from_arrays(scalars, type=kind.storage_type)
        return pa.ExtensionArray.from_storage(kind, rows)
    if pa.types.is_struct(kind):
        members = [narrowed(array.field(member.name), member.type) for member in kind]
        if not members:
            return pa.array([{}] * len(array), kind)
        return pa.StructArray.from_arrays(members, fields=list(kind))
    if is_any_list(kind) and is_any_list(array.type):
        items = narrowed(array.flatten(), kind.value_type)
        if not is_list(kind):
            return pa.FixedSizeListArray.from_arrays(items, type=kind)
        lists = pa.ListArray if pa.types.is_list(kind) else pa.LargeListArray
        return lists.from_arrays(np.append(0, np.cumsum(lengths_of(array))), items, type=kind)
    return recast(array, kind)


def _unsigned(kind: pa.DataType, other: pa.DataType) -> pa.DataType:
    """Python's small integers are unsigned beside those that only uint64 holds, at any depth."""
    if kind == pa.int64() and other == pa.uint64():
        return other
    if pa.types.is_list(kind) and pa.types.is_list(other):
        return pa.list_(kind.value_field.with_type(_unsigned(kind.value_type, other.value_type)))
    if pa.types.is_struct(kind) and pa.types.is_struct(other):
        others = {member.name: member.type for member in other}
        return pa.struct(m.with_type(_unsigned(m.type, others.get(m.name, m.type))) for m in kind)
    return kind
