"""One schema for tables that were typed apart, by widening alone: no value ever changes."""

import base64
from collections.abc import Iterable
from typing import Any

import pyarrow as pa

from shardline.errors import DataError
from shardline.formats import shapes
from shardline.formats.casting import fields_of, recast, without_views

CAST_ERRORS = (pa.ArrowInvalid, pa.ArrowTypeError, pa.ArrowNotImplementedError)

_UNSTORABLE = {
    pa.RunEndEncodedType: "Decode it with `pyarrow.compute.run_end_decode`.",
    pa.ListViewType: "Make it a plain list, as `to_pylist()` does.",
    pa.LargeListViewType: "Make it a plain list, as `to_pylist()` does.",
    pa.DenseUnionType: "Give each type in the union a column of its own.",
    pa.SparseUnionType: "Give each type in the union a column of its own.",
}


def unify(schemas: Iterable[pa.Schema]) -> pa.Schema:
    """The narrowest schema that holds all of `schemas`, with columns in order of first sight.

    Null gives way to any type, integers to floats, and lists and structs widen member by member.
    Arrays of different shapes become lists along the axes that differ.
    Anything else, such as integers and text, is an error that names the column and both types.
    """
    types: dict[str, pa.DataType] = {}
    for schema in schemas:
        for field in schema:
            seen = types.setdefault(field.name, field.type)
            if seen != field.type:
                types[field.name] = _widen(field.name, seen, field.type)
    return pa.schema(types)


def conform(table: pa.Table, schema: pa.Schema) -> pa.Table:
    """`table` under `schema`, with nulls for the columns that it lacks."""
    if table.schema.equals(schema):
        return table.replace_schema_metadata()
    return pa.table([_column_as(table, field) for field in schema], schema=schema)


def require_storable(schema: pa.Schema) -> None:
    for field in schema:
        if advice := _advice_on(field.type):
            raise DataError(
                f"column {field.name!r} is {field.type}, which cannot be stored. {advice}"
            )


def empty_table(schema: pa.Schema) -> pa.Table:
    """Like `schema.empty_table()`, which fails on some tensor columns."""
    return pa.Table.from_batches([], schema)


def schema_to_text(schema: pa.Schema) -> str:
    """A schema for a JSON document: Arrow's own encoding, in base64."""
    return base64.b64encode(schema.remove_metadata().serialize()).decode()


def schema_from_text(text: str) -> pa.Schema:
    return pa.ipc.read_schema(pa.py_buffer(base64.b64decode(text)))


def is_list(kind: pa.DataType) -> bool:
    """Whether `kind` is a list of any length, as opposed to a fixed-size list or a tensor."""
    return pa.types.is_list(kind) or pa.types.is_large_list(kind)


def is_text(kind: pa.DataType) -> bool:
    return pa.types.is_string(kind) or pa.types.is_large_string(kind)


def is_bytes(kind: pa.DataType) -> bool:
    return pa.types.is_binary(kind) or pa.types.is_large_binary(kind)


def _advice_on(kind: pa.DataType) -> str | None:
    members = (field.type for field in fields_of(kind))
    return _UNSTORABLE.get(type(kind)) or next(filter(None, map(_advice_on, members)), None)


def _widen(name: str, left: pa.DataType, right: pa.DataType) -> pa.DataType:
    if (wide := _wider(left, right)) is None:
        raise DataError(
            f"column {name!r} is {left} in some rows and {right} in others. Give it one type."
        )
    return wide


def _wider(left: pa.DataType, right: pa.DataType) -> pa.DataType | None:
    if left == right or pa.types.is_null(right):
        return left
    if pa.types.is_null(left):
        return right
    if shapes.is_array(left) or shapes.is_array(right):
        return _wider_array(left, right)
    if is_list(left) and is_list(right) and any(map(shapes.holds_arrays, (left, right))):
        member = _wider(left.value_type, right.value_type)
        return None if member is None else pa.list_(member)
    if all(map(pa.types.is_struct, (left, right))) and any(map(shapes.holds_arrays, (left, right))):
        members: dict[str, Any] = {field.name: field.type for field in left}
        for field in right:
            members[field.name] = _wider(members.get(field.name, field.type), field.type)
        return None if any(each is None for each in members.values()) else pa.struct(members)
    try:
        pair = [pa.schema({"": left}), pa.schema({"": right})]
        wide = pa.unify_schemas(pair, promote_options="permissive").field(0).type
    except CAST_ERRORS:
        plain = without_views(left), without_views(right)
        return None if plain == (left, right) else _wider(*plain)
    return None if _changes(left, wide) or _changes(right, wide) else wide


def _changes(was: pa.DataType, wide: pa.DataType) -> bool:
    """Whether widening would turn text into bytes or round decimals to floats, at any depth."""
    if pa.types.is_struct(was):
        return any(_changes(member.type, wide.field(member.name).type) for member in was)
    if was.num_fields == wide.num_fields == 1:
        return _changes(was.field(0).type, wide.field(0).type)
    return (is_text(was) and is_bytes(wide)) or (
        pa.types.is_decimal(was) and pa.types.is_floating(wide)
    )


def _wider_array(left: pa.DataType, right: pa.DataType) -> pa.DataType | None:
    by_rank = sorted(map(shapes.axes_of, (left, right)), key=lambda found: len(found[0]))
    (few, first), (many, second) = by_rank
    if pa.types.is_null(first):  # empty lists say nothing of the axes within them
        few = few + many[len(few) :]
    if len(few) != len(many) or (scalar := _wider(first, second)) is None:
        return None
    if few == many and all(isinstance(each, pa.FixedShapeTensorType) for each in (left, right)):
        return pa.fixed_shape_tensor(scalar, few)
    axes = [one if one == other else None for one, other in zip(few, many, strict=True)]
    return shapes.nested_type(axes, scalar)


def _column_as(table: pa.Table, field: pa.Field) -> pa.ChunkedArray | pa.Array:
    if field.name not in table.schema.names:
        return pa.nulls(len(table), field.type)
    column = table[field.name]
    try:
        if column.type == field.type:
            return recast(column, field.type)
        return pa.chunked_array(
            [shapes.cast(part, field.type) for part in column.chunks], field.type
        )
    except CAST_ERRORS as error:
        raise DataError(
            f"column {field.name!r} is {column.type} in some rows and {field.type} in others, "
            f"and converting it would lose data ({error}). Give it one type."
        ) from None
