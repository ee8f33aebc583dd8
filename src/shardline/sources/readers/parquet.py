"""Parquet, with the types that it was written in and none of its writer's bookkeeping."""

import re
import shutil
import tempfile
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq

from shardline.config.source import Source
from shardline.errors import DataError
from shardline.formats.schema import is_bytes, is_list, is_text
from shardline.sources.pieces import Piece
from shardline.sources.readers.casts import CAST_ERRORS, TYPE_HINT, cast_exactly, first_failure
from shardline.sources.readers.text import excerpt
from shardline.sources.surveys import Survey

BATCH_BYTES = 2**23
BATCH_ROWS = 8_192

_PANDAS_ROW_NUMBERS = re.compile(r"__index_level_\d+__")


def survey(root: Path, piece: Piece, source: Source) -> Survey:
    with _open(root, piece) as file:
        fields = [field for field in file.schema_arrow if _is_wanted(field, source)]
        empty = file.metadata.num_rows == 0
    for name, count in Counter(field.name for field in fields).items():
        if count > 1:
            raise DataError(
                f"{piece.name}: {count} columns are named {name!r}. Rename them, or leave them "
                "out with `source.columns`."
            )
    declared = source.declared_types()
    schema = pa.schema({f.name: declared.get(f.name, _logical(f.type)) for f in fields})
    return Survey(schema, sparse=empty)


def read(root: Path, piece: Piece, source: Source, schema: pa.Schema) -> Iterator[pa.Table]:
    with _open(root, piece) as file:
        done = 0
        for index in range(file.num_row_groups):
            group = file.metadata.row_group(index)
            if group.num_rows == 0:
                continue
            fitting = BATCH_BYTES * group.num_rows // max(group.total_byte_size, 1)
            size = max(1, min(fitting, BATCH_ROWS))
            for batch in file.iter_batches(size, [index], schema.names, use_threads=False):
                columns = [_column(piece, done, batch[field.name], field) for field in schema]
                yield pa.table(columns, schema=schema)
                done += len(batch)


@contextmanager
def _open(root: Path, piece: Piece) -> Iterator[pq.ParquetFile]:
    (file,) = piece.files
    with (root / file.path).open("rb") as raw:
        # A name such as data.parquet.gz mostly tells how the pages inside are compressed.
        if file.compression is None or raw.peek(4).startswith(b"PAR1"):
            yield pq.ParquetFile(raw, buffer_size=2**20, pre_buffer=False)
            return
        with tempfile.TemporaryFile() as plain:
            shutil.copyfileobj(pa.input_stream(raw, compression=file.compression), plain)
            yield pq.ParquetFile(plain, buffer_size=2**20, pre_buffer=False)


def _is_wanted(field: pa.Field, source: Source) -> bool:
    if source.columns is not None:
        return field.name in source.columns
    return not (_PANDAS_ROW_NUMBERS.fullmatch(field.name) and pa.types.is_integer(field.type))


def _logical(kind: pa.DataType) -> pa.DataType:
    """`kind` without the choices of layout, so that equal data from any writer has one type."""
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


def _column(piece: Piece, rows_before: int, values: pa.Array, field: pa.Field) -> pa.Array:
    if pa.types.is_dictionary(values.type):
        values = values.dictionary_decode()
    try:
        return cast_exactly(values, field.type)
    except CAST_ERRORS:
        row = first_failure(len(values), lambda count: cast_exactly(values[:count], field.type))
        raise DataError(
            f"{piece.name}, row {rows_before + row + 1}: {excerpt(values[row].as_py())} in column "
            f"{field.name!r} cannot be read as {field.type}. {TYPE_HINT}"
        ) from None
