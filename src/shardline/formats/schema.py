"""One schema for tables that were typed apart, by widening alone: no value ever changes."""

import base64
from collections.abc import Iterable

import pyarrow as pa

from shardline.errors import DataError


def unify(schemas: Iterable[pa.Schema]) -> pa.Schema:
    """The narrowest schema that holds all of `schemas`, with columns in order of first sight.

    Null gives way to any type, integers to floats, and lists and structs widen member by member.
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


def empty_table(schema: pa.Schema) -> pa.Table:
    """`schema.empty_table()`, which fails on some tensor columns."""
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


def _widen(name: str, left: pa.DataType, right: pa.DataType) -> pa.DataType:
    try:
        pair = [pa.schema({name: left}), pa.schema({name: right})]
        wide = pa.unify_schemas(pair, promote_options="permissive").field(0).type
    except (pa.ArrowInvalid, pa.ArrowTypeError, pa.ArrowNotImplementedError):
        wide = None
    # Arrow would turn text into bytes, and round decimals to floats.
    if wide is None or any(
        (is_text(was) and is_bytes(wide))
        or (pa.types.is_decimal(was) and pa.types.is_floating(wide))
        for was in (left, right)
    ):
        raise DataError(
            f"column {name!r} is {left} in some rows and {right} in others. Give it one type."
        )
    return wide


def _column_as(table: pa.Table, field: pa.Field) -> pa.ChunkedArray | pa.Array:
    if field.name not in table.schema.names:
        return pa.nulls(len(table), field.type)
    column = table[field.name]
    try:
        return column.cast(field.type)
    except (pa.ArrowInvalid, pa.ArrowTypeError, pa.ArrowNotImplementedError) as error:
        raise DataError(
            f"column {field.name!r} is {column.type} in some rows and {field.type} in others, "
            f"and converting it would lose data ({error}). Give it one type."
        ) from None
