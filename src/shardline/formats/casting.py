"""Arrow's cast, mended for the type null, and the types that stand in for views."""

from typing import Any

import numpy as np
import pyarrow as pa

_LISTS = pa.ListType | pa.LargeListType | pa.FixedSizeListType | pa.MapType
_FOR_VIEWS = {pa.string_view().id: pa.large_string(), pa.binary_view().id: pa.large_binary()}


def recast(array: Any, kind: pa.DataType) -> Any:
    """`array.cast(kind)`, for an array or a column.

    Where Arrow has nothing to convert in a list, it gives members of the type null the wrong
    length. JSON has those wherever a key is always null. So such a type is cast member by member.
    """
    if not _has_null_member(kind):
        return array.cast(kind)
    if isinstance(array, pa.ChunkedArray):
        return pa.chunked_array([recast(chunk, kind) for chunk in array.chunks], kind)
    if pa.types.is_struct(array.type) and pa.types.is_struct(kind):
        return _as_structs(array, kind)
    if isinstance(array.type, _LISTS) and isinstance(kind, _LISTS):
        return _as_lists(pa.concat_arrays([array]), kind)
    return array.cast(kind)


def without_views(kind: pa.DataType) -> pa.DataType:
    """`kind` with large text and bytes in place of views, which Polars makes, at any depth."""
    members = fields_of(kind)
    plain = [member.with_type(without_views(member.type)) for member in members]
    if plain == members:
        return _FOR_VIEWS.get(kind.id, kind)
    if pa.types.is_struct(kind):
        return pa.struct(plain)
    if pa.types.is_map(kind):
        return pa.map_(*plain[0].type, kind.keys_sorted)
    return _list_of(kind, plain[0])


def fields_of(kind: pa.DataType) -> list[pa.Field]:
    """The members of a struct, or the one item of a list or map."""
    return [kind.field(place) for place in range(kind.num_fields)]


def _as_structs(array: pa.StructArray, kind: pa.StructType) -> pa.Array:
    had = dict(zip(array.type.names, array.flatten(), strict=True))
    members = [recast(had.get(m.name, pa.nulls(len(array))), m.type) for m in kind]
    mask = array.is_null() if array.null_count else None
    return pa.StructArray.from_arrays(members, fields=list(kind), mask=mask)


def _as_lists(array: pa.Array, kind: pa.DataType) -> pa.Array:
    """Arrow casts the outermost lists alone, with the numbers of the items in their place."""
    items, item = array.values, kind.field(0).type
    numbers = pa.array(np.arange(len(items)))
    lists = _with_items(array, _list_of(array.type, numbers.type), numbers)
    lists = lists.cast(_list_of(kind, numbers.type))
    if lists.values != numbers:
        items = items.take(lists.values)
    if pa.types.is_map(kind):  # writers differ in what they call a key and a value
        items = pa.StructArray.from_arrays(items.flatten(), item.names)
    return _with_items(lists, kind, recast(items, item))


def _has_null_member(kind: pa.DataType) -> bool:
    return any(pa.types.is_null(m.type) or _has_null_member(m.type) for m in fields_of(kind))


def _list_of(like: pa.DataType, item: pa.DataType | pa.Field) -> pa.DataType:
    if pa.types.is_large_list(like):
        return pa.large_list(item)
    return pa.list_(item, getattr(like, "list_size", -1))


def _with_items(lists: pa.Array, kind: pa.DataType, items: pa.Array) -> pa.Array:
    buffers = lists.buffers()[: kind.num_buffers]
    return pa.Array.from_buffers(kind, len(lists), buffers, offset=lists.offset, children=[items])
