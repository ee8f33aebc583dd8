"""Parquet, with the types that it was written in and none of its writer's bookkeeping."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq

from shardline.config.source import Source
from shardline.sources.opening import open_seekable, open_stream
from shardline.sources.pieces import Piece
from shardline.sources.readers.typed import BATCH_BYTES, conformed, survey_of, without_row_numbers
from shardline.sources.typing.surveys import Survey

BATCH_ROWS = 8_192


def survey(root: Path, piece: Piece, source: Source) -> Survey:
    with _open(root, piece) as file:
        fields = without_row_numbers(file.schema_arrow, source)
        return survey_of(piece.name, fields, source, sparse=file.metadata.num_rows == 0)


def read(root: Path, piece: Piece, source: Source, schema: pa.Schema) -> Iterator[pa.Table]:
    with _open(root, piece) as file:
        yield from conformed(piece.name, _batches(file, schema.names), schema)


def _batches(file: pq.ParquetFile, columns: list[str]) -> Iterator[pa.RecordBatch]:
    for index in range(file.num_row_groups):
        group = file.metadata.row_group(index)
        if group.num_rows:
            fitting = BATCH_BYTES * group.num_rows // max(group.total_byte_size, 1)
            size = max(1, min(fitting, BATCH_ROWS))
            yield from file.iter_batches(size, [index], columns, use_threads=False)


@contextmanager
def _open(root: Path, piece: Piece) -> Iterator[pq.ParquetFile]:
    (file,) = piece.files
    # A name such as data.parquet.gz mostly tells how the pages inside are compressed.
    as_stored = replace(file, compression=None)
    with open_stream(root, as_stored) as raw:
        is_plain = raw.read(4) == b"PAR1"
    with open_seekable(root, as_stored if is_plain else file) as plain:
        yield pq.ParquetFile(plain, buffer_size=2**20, pre_buffer=False)
