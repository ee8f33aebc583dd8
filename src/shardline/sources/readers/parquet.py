"""Parquet, with the types that it was written in and none of its writer's bookkeeping."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from itertools import pairwise
from pathlib import Path
from typing import BinaryIO

import pyarrow as pa
import pyarrow.parquet as pq

from shardline.config.source import Source
from shardline.digests import digest_of
from shardline.sources import pieces
from shardline.sources.opening import open_seekable, open_stream
from shardline.sources.pieces import Piece, Span
from shardline.sources.readers.spans import SHORTEST, steady
from shardline.sources.readers.typed import BATCH_BYTES, conformed, survey_of, without_row_numbers
from shardline.sources.typing.surveys import Survey
from shardline.tables.cuts import lowest_rows

BATCH_ROWS = 8_192


def survey(root: Path, piece: Piece, source: Source) -> Survey:
    with _open(root, piece) as stream:
        file = _file(stream)
        fields = without_row_numbers(file.schema_arrow, source)
        return survey_of(piece.name, fields, source, sparse=file.metadata.num_rows == 0)


def read(root: Path, piece: Piece, source: Source, schema: pa.Schema) -> Iterator[pa.Table]:
    with _open(root, piece) as stream:
        file, span = _file(stream), piece.span
        rows = range(span.start, span.stop) if span else range(file.metadata.num_rows)
        batches = _batches(file, schema.names, rows, _in_microseconds(stream, file))
        yield from conformed(piece.name, batches, schema, rows.start)


def scan(root: Path, piece: Piece, source: Source) -> Iterator[Span]:
    """Spans end where the rows say, since an inserted row shifts every later row group."""
    with _open(root, piece) as stream:
        file = _file(stream)
        rows = file.metadata.num_rows
        groups = list(map(file.metadata.row_group, range(file.num_row_groups)))
        size = max(1, sum(group.total_byte_size for group in groups))
        # A span's first row group is decoded from its start, so only a few spans may share one.
        largest = max((group.num_rows for group in groups), default=0)
        most = steady(max(rows * pieces.SPAN_BYTES // size, largest // 2, 1))
        fields = without_row_numbers(file.schema_arrow, source)
        names = [field.name for field in fields if source.selects(field.name)]
        if rows <= most or not names or len(set(names)) < len(names):
            return
        width = 1
        while (ends := _ends(file, names[:width], most, is_all=width >= len(names))) is None:
            width *= 2
    for start, stop in pairwise([0, *ends, rows]):
        digest = digest_of(piece.digest, start, stop)
        yield Span(start, stop, size * (stop - start) // rows, digest)


def _ends(file: pq.ParquetFile, columns: list[str], most: int, *, is_all: bool) -> list[int] | None:
    """Where all spans but the last end. None if it takes further columns to tell."""
    ends, held, count = [0], [], 0
    for batch in _batches(file, columns, range(file.metadata.num_rows)):
        held.append(batch)
        count += len(batch)
        while count - ends[-1] > most:
            table = pa.Table.from_batches(held)
            lowest = lowest_rows(table[:most], int(most * SHORTEST))
            if len(lowest) > 1 and not is_all:
                return None
            length = int(lowest[-1]) + 1
            ends.append(ends[-1] + length)
            held = table[length:].to_batches()
    return ends[1:]


def _batches(
    file: pq.ParquetFile, columns: list[str], rows: range, coarse: pq.ParquetFile | None = None
) -> Iterator[pa.RecordBatch]:
    """A row group comes from `coarse` if `file` would misread its timestamps."""
    end = 0
    for index in range(file.num_row_groups):
        group = file.metadata.row_group(index)
        at, end = end, end + group.num_rows
        if max(at, rows.start) >= min(end, rows.stop):
            continue
        fitting = BATCH_BYTES * group.num_rows // max(group.total_byte_size, 1)
        size = max(1, min(fitting, BATCH_ROWS))
        exact = coarse if coarse and _overflows(file, coarse, index, columns) else file
        for batch in exact.iter_batches(size, [index], columns, use_threads=False):
            if at + len(batch) > rows.start:
                yield batch[max(0, rows.start - at) : rows.stop - at]
            if (at := at + len(batch)) >= rows.stop:
                return


def _in_microseconds(stream: BinaryIO, file: pq.ParquetFile) -> pq.ParquetFile | None:
    """The file again, if it has Spark's INT96 timestamps, which Arrow takes as nanoseconds."""
    if all(column.physical_type != "INT96" for column in file.schema):
        return None
    return _file(stream, metadata=file.metadata, coerce_int96_timestamp_unit="us")


def _overflows(
    file: pq.ParquetFile, coarse: pq.ParquetFile, group: int, columns: list[str]
) -> bool:
    """Whether a row group has a time such as 9999-12-31, which wraps around in nanoseconds."""
    pairs = zip(file.schema_arrow, coarse.schema_arrow, strict=True)
    times = {own.name: own.type for own, other in pairs if own != other and own.name in columns}
    for name, kind in times.items():
        for batch in coarse.iter_batches(BATCH_ROWS, [group], [name], use_threads=False):
            try:
                batch[name].cast(kind)
            except pa.ArrowInvalid:
                return True
    return False


def _file(stream: BinaryIO, **options: object) -> pq.ParquetFile:
    return pq.ParquetFile(
        stream, buffer_size=2**20, pre_buffer=False, page_checksum_verification=True, **options
    )


@contextmanager
def _open(root: Path, piece: Piece) -> Iterator[BinaryIO]:
    (file,) = piece.files
    # A name such as data.parquet.gz mostly tells how the pages inside are compressed.
    as_stored = replace(file, compression=None)
    with open_stream(root, as_stored) as raw:
        is_plain = raw.read(4) == b"PAR1"
    with open_seekable(root, as_stored if is_plain else file) as plain:
        yield plain
