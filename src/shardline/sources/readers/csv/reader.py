"""CSV and TSV, parsed strictly as text and typed afterwards."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from itertools import islice
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from shardline.config.source import Source
from shardline.formats.schema import CAST_ERRORS
from shardline.sources.pieces import Piece, Span
from shardline.sources.readers.casts import TYPE_HINT, first_failure
from shardline.sources.readers.csv.blocks import Block, blocks, rows_where
from shardline.sources.readers.csv.cells import Spelling, convert, kinds_of, trimmed
from shardline.sources.readers.csv.dialect import Dialect
from shardline.sources.readers.csv.header import SKIP_HINT, Header, header_of, take_header
from shardline.sources.readers.csv.numbers import plain_numbers
from shardline.sources.readers.csv.quoting import strict_row_ends
from shardline.sources.readers.csv.tally import count, note_total
from shardline.sources.readers.line_ends import Offsets
from shardline.sources.readers.spans import text_spans
from shardline.sources.readers.text import excerpt, open_text
from shardline.sources.series import is_tiny
from shardline.sources.typing.agreement import own_schema
from shardline.sources.typing.cell_kinds import Kind
from shardline.sources.typing.surveys import Sink, Survey
from shardline.sources.typing.tallies import Tally

_SPELLING_HINT = (
    "`source.null_values`, `source.decimal` and `source.thousands` say how the file writes "
    "missing values and numbers."
)


def survey(root: Path, piece: Piece, source: Source, sink: Sink | None = None) -> Survey:
    """`sink` gets the rows too, for as long as they keep the types of the first block."""
    with open_text(root, piece, source.encoding) as window:
        header = header_of(window, piece, source)
        if header is None:
            return Survey(pa.schema([]), sparse=True)
        seen, last = _Seen(header, source), None
        found = blocks(window, header, with_arrow=not is_tiny(piece))
        for block in islice(found, piece.blocks_to_survey):
            _check_no_second_header(block)
            if source.columns is None:
                _check_unnamed_columns(block)
            numbers = seen.add(block)
            if len(block.cells):
                last = block.cells
                if sink and not seen.pour(block, numbers, sink):
                    sink = None
    result = seen.survey()
    if last is not None:
        note_total(result.tallies, last, result.schema)
    return result


class _Seen:
    """What the blocks so far say of a piece's columns."""

    def __init__(self, header: Header, source: Source) -> None:
        self._source = source
        declared = source.declared_types()
        names = [name for name in header.names if name and source.selects(name)]
        self._schema = pa.schema({name: declared.get(name, pa.null()) for name in names})
        self._spellings = {name: Spelling.of(source, name) for name in names}
        self._kinds: dict[str, set[Kind]] = {name: set() for name in names if name not in declared}
        self.tallies = {name: Tally() for name in self._kinds}
        self._rows = 0
        self._poured: pa.Schema | None = None

    def add(self, block: Block) -> dict[str, pa.Array]:
        """Count a block. Returns the columns that were converted to numbers on the way."""
        numbers = {}
        for name, cells in zip(block.header.names, block.cells.columns, strict=True):
            if name not in self._kinds or self.tallies[name].is_text:
                continue
            spelling = self._spellings[name]
            if spelling.notation.decimal == "." and (
                plain := plain_numbers(spelling.with_nulls(cells))
            ):
                found, values = plain
                numbers[name] = values
            else:
                values = trimmed(spelling.with_nulls(cells))
                found = kinds_of(spelling.plain(values))
            count(self.tallies[name], values, found, spelling.notation, self._rows)
            if Kind.TEXT not in self._kinds[name]:
                self._kinds[name] |= found
        self._rows += len(block.cells)
        return numbers

    def pour(self, block: Block, numbers: dict[str, pa.Array], sink: Sink) -> bool:
        """Give a block to `sink`. False if it does not fit the types of the blocks before it."""
        schema = own_schema(self.survey(), self._source)
        if not len(schema) or schema != (self._poured or schema):
            return False
        self._poured = schema

        def column(name: str, kind: pa.DataType) -> pa.Array:
            if name in numbers and numbers[name].type == kind:
                return numbers[name]
            return convert(block.cells.column(name), kind, self._spellings[name])

        try:
            columns = list(map(column, schema.names, schema.types))
        except CAST_ERRORS:
            return False
        sink(pa.table(columns, schema=schema))
        return True

    def survey(self) -> Survey:
        cells = {name: sorted(kind.value for kind in seen) for name, seen in self._kinds.items()}
        return Survey(self._schema, cells, tallies=self.tallies, rows=self._rows)


def scan(root: Path, piece: Piece, source: Source) -> Iterator[Span]:
    with open_text(root, piece, source.encoding) as window:
        header = take_header(window, source, piece.format)
    if header:
        dialect = header.dialect
        for span in text_spans(root, piece, window, partial(_row_ends, dialect), dialect.delimiter):
            yield replace(span, heading=header.heading, heading_line=header.line)


def _row_ends(dialect: Dialect, data: bytes) -> Offsets:
    ends = strict_row_ends(data, dialect.delimiter, dialect.quotes)
    # Latin-1 keeps each byte in its place, and the grammar heeds only ASCII.
    return np.array(dialect.row_ends(data.decode("latin-1")), np.int64) if ends is None else ends


def read(root: Path, piece: Piece, source: Source, schema: pa.Schema) -> Iterator[pa.Table]:
    with open_text(root, piece, source.encoding) as window:
        if header := header_of(window, piece, source):
            fields = [(field, Spelling.of(source, field.name)) for field in schema]
            for block in blocks(window, header, with_arrow=not is_tiny(piece)):
                yield pa.table([_column(block, *each) for each in fields], schema=schema)


def _check_no_second_header(block: Block) -> None:
    names = block.header.names
    repeats = rows_where(block.cells, pc.ends_with(block.cells.column(0), names[0]), names)
    if len(names) > 1 and repeats.true_count:
        raise block.error(
            pc.index(repeats, True).as_py(),
            "the row repeats the column names. Remove it, or list joined files one by one. "
            "If `source.names` replaces a header, set `source.skip_rows: 1`.",
        )


def _check_unnamed_columns(block: Block) -> None:
    """A column without a name is left out, so it must be empty or be pandas' row numbers."""
    for index, name in enumerate(block.header.names):
        if name:
            continue
        kinds = kinds_of(trimmed(block.cells.column(index)))
        if kinds - ({Kind.INTEGER} if index == 0 else set()):
            raise block.window.error(
                block.header.line,
                f"column {index + 1} holds data but has no name. {SKIP_HINT} Otherwise name all "
                "columns with `source.names`, or select the named ones with `source.columns`.",
            )


def _column(block: Block, field: pa.Field, spelling: Spelling) -> pa.Array:
    if block.cells.schema.get_field_index(field.name) < 0:
        return pa.nulls(len(block.cells), field.type)
    cells = block.cells.column(field.name)
    try:
        return convert(cells, field.type, spelling)
    except CAST_ERRORS:
        row = first_failure(len(cells), lambda rows: convert(cells[:rows], field.type, spelling))
        raise block.error(
            row,
            f"{excerpt(cells[row].as_py())} in column {field.name!r} cannot be read as "
            f"{field.type}. {TYPE_HINT} {_SPELLING_HINT}",
        ) from None
