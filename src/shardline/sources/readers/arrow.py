"""Arrow IPC, as a file (Feather) or as a stream, a record batch at a time."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import pyarrow as pa

from shardline.config.source import Source
from shardline.sources.opening import open_seekable
from shardline.sources.pieces import Piece
from shardline.sources.readers.typed import BATCH_BYTES, conformed, survey_of, without_row_numbers
from shardline.sources.typing.surveys import Survey

_FILE_START = b"ARROW1"
_STREAM_END = b"\xff\xff\xff\xff\0\0\0\0"


def survey(root: Path, piece: Piece, source: Source) -> Survey:
    with _open(root, piece) as (schema, batches):
        empty = not any(map(len, batches))
        return survey_of(piece.name, without_row_numbers(schema, source), source, sparse=empty)


def read(root: Path, piece: Piece, source: Source, schema: pa.Schema) -> Iterator[pa.Table]:
    with _open(root, piece) as (_, batches):
        yield from conformed(piece.name, (s for batch in batches for s in _slices(batch)), schema)


@contextmanager
def _open(root: Path, piece: Piece) -> Iterator[tuple[pa.Schema, Iterator[pa.RecordBatch]]]:
    with open_seekable(root, piece.files[0]) as file:
        is_file = file.read(len(_FILE_START)) == _FILE_START
        file.seek(max(0, file.seek(0, os.SEEK_END) - len(_STREAM_END)))
        is_stream = file.read() == _STREAM_END
        file.seek(0)
        if is_file:
            reader = pa.ipc.open_file(file)
            yield reader.schema, map(reader.get_batch, range(reader.num_record_batches))
        elif is_stream:
            reader = pa.ipc.open_stream(file)
            yield reader.schema, iter(reader)
        else:  # Arrow itself would read a stream that was cut between batches as a shorter one.
            raise pa.ArrowInvalid("it is neither an IPC file nor a stream that its writer closed")


def _slices(batch: pa.RecordBatch) -> Iterator[pa.RecordBatch]:
    batch.validate(full=True)
    rows = max(1, BATCH_BYTES * len(batch) // max(batch.get_total_buffer_size(), 1))
    return (batch.slice(start, rows) for start in range(0, len(batch), rows))
