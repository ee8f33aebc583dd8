"""Columns that come with a type of their own, brought under the one that the source agreed on."""

import re
from collections import Counter
from collections.abc import Iterable, Iterator

import pyarrow as pa

from shardline.config.source import Source
from shardline.errors import DataError
from shardline.formats import shapes
from shardline.formats.schema import CAST_ERRORS, is_bytes, is_list, is_text
from shardline.sources.readers.casts import TYPE_HINT, cast_exactly, first_failure
from shardline.sources.readers.text import excerpt
from shardline.sources.typing.surveys import Survey

BATCH_BYTES = 2**23

_PANDAS_ROW_NUMBERS = re.compile(r"__index_level_\d+__")


def survey_of(
    name: str, fields: Iterable[pa.Field], source: Source, *, sparse: bool = False
) -> Survey:
    """A survey of the selected `fields`, each with its declared type or else its own."""
    wanted = [field for field in fields if source.selects(field.name)]
    for column, count in Counter(field.name for field in wanted).items():
        if count > 1:
            raise DataError(
                f"{name}: {count} columns are named {column!r}. Rename them, or leave them out "
                "with `source.columns`."
            )
    declared = source.declared_types()
    schema = pa.schema({f.name: declared.get(f.name, _logical(f.type)) for f in wanted})
    return Survey(schema, sparse=sparse)


def without_row_numbers(schema: pa.Schema, source: Source) -> list[pa.Field]:
    """The fields without pandas' unnamed index, which stays only if `columns` asks for it."""
    return [
        field
        for field in schema
        if source.columns
        or not (_PANDAS_ROW_NUMBERS.fullmatch(field.name) and pa.types.is_integer(field.type))
    ]


def conformed(
    name: str, batches: Iterable[pa.Table | pa.RecordBatch], schema: pa.Schema, done: int = 0
) -> Iterator[pa.Table]:
    """The batches, which follow `done` rows, under `schema`. A column that one lacks is null."""
    for batch in batches:
        yield _table(name, done, batch, schema)
        done += len(batch)


def as_declared(name: str, tables: Iterable[pa.Table], source: Source) -> Iterator[pa.Table]:
    """Apply `columns` and `types` to rows that can be read only once, and so had no survey."""
    seen: dict[str, None] = {}
    done = 0
    for table in tables:
        seen |= dict.fromkeys(table.schema.names)
        own = {field.name: field.type for field in survey_of(name, table.schema, source).schema}
        schema = pa.schema({column: own.get(column, pa.null()) for column in source.columns or own})
        yield _table(name, done, table, schema)
        done += len(table)
    if done and (missing := {*(source.columns or ()), *source.types} - seen.keys()):
        raise DataError(
            f"{name} has no column {min(missing)!r}, which `source.columns` or `source.types` "
            f"names. It has {', '.join(map(repr, seen))}."
        )


def _table(name: str, done: int, batch: pa.Table | pa.RecordBatch, schema: pa.Schema) -> pa.Table:
    present = set(batch.schema.names)
    columns = [
        _column(name, done, batch[field.name], field)
        if field.name in present
        else pa.nulls(len(batch), field.type)
        for field in schema
    ]
    return pa.table(columns, schema=schema)


def _logical(kind: pa.DataType) -> pa.DataType:
    """`kind` without the choices of layout, so that equal data from any writer has one type."""
    if shapes.is_array(kind):
        return kind
    if isinstance(kind, pa.ExtensionType):  # Known only to a process that imported its library.
        return _logical(kind.storage_type)
    if pa.types.is_dictionary(kind):
        return _logical(kind.value_type)
    if is_text(kind) or pa.types.is_string_view(kind):
        return pa.string()
    if is_bytes(kind) or pa.types.is_binary_view(kind):
        return pa.binary()
    if is_list(kind):
        return pa.list_(_logical(kind.value_type))
    if pa.types.is_fixed_size_list(kind):
        return pa.list_(_logical(kind.value_type), kind.list_size)
    if pa.types.is_struct(kind):
        return pa.struct([(field.name, _logical(field.type)) for field in kind])
    return kind


def _column(
    name: str, done: int, values: pa.Array | pa.ChunkedArray, field: pa.Field
) -> pa.Array | pa.ChunkedArray:
    if values.type == field.type:
        return values
    array = values.combine_chunks() if isinstance(values, pa.ChunkedArray) else values
    if pa.types.is_dictionary(array.type):
        array = array.dictionary_decode()
    if shapes.is_array(array.type) and shapes.is_array(field.type):
        return shapes.cast(array, field.type)
    if isinstance(array, pa.ExtensionArray):
        array = array.storage
    try:
        return cast_exactly(array, field.type)
    except CAST_ERRORS:
        row = first_failure(len(array), lambda count: cast_exactly(array[:count], field.type))
        raise DataError(
            f"{name}, row {done + row + 1}: {excerpt(array[row].as_py())} in column "
            f"{field.name!r} cannot be read as {field.type}. {TYPE_HINT}"
        ) from None
