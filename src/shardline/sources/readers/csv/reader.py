"""CSV and TSV, parsed strictly as text and typed afterwards."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from itertools import islice
from pathlib import Path

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from shardline.config.source import Source
from shardline.errors import DataError
from shardline.sources.pieces import Piece
from shardline.sources.readers.casts import CAST_ERRORS, TYPE_HINT, first_failure
from shardline.sources.readers.csv.cells import Spelling, convert, is_blank, kinds_of, trimmed
from shardline.sources.readers.csv.header import SKIP_HINT, Header, take_header
from shardline.sources.readers.csv.tally import count, note_total
from shardline.sources.readers.text import Window, excerpt, open_text
from shardline.sources.typing.cell_kinds import Kind
from shardline.sources.typing.surveys import Survey
from shardline.sources.typing.tallies import Tally

COLUMNS_PER_STRIDE = 256
MAX_STRIDE = 32
_SPELLING_HINT = (
    "`source.null_values`, `source.decimal` and `source.thousands` say how the file writes "
    "missing values and numbers."
)


def survey(root: Path, piece: Piece, source: Source) -> Survey:
    declared = source.declared_types()
    with open_text(root, piece, source.encoding) as window:
        header = take_header(window, source, piece.format)
        if header is None:
            return Survey(pa.schema([]), sparse=True)
        names = [name for name in header.names if name and source.selects(name)]
        kinds: dict[str, set[Kind]] = {name: set() for name in names if name not in declared}
        tallies = {name: Tally() for name in kinds}
        spellings = {name: Spelling.of(source, name) for name in kinds}
        done, last = 0, None
        for block in islice(_blocks(window, header), piece.blocks_to_survey):
            _check_no_second_header(block)
            if source.columns is None:
                _check_unnamed_columns(block)
            for name, cells in zip(header.names, block.cells.columns, strict=True):
                if name in kinds and not tallies[name].is_text:
                    spelling = spellings[name]
                    values = trimmed(spelling.with_nulls(cells))
                    found = kinds_of(spelling.plain(values))
                    count(tallies[name], values, found, spelling.notation, done)
                    if Kind.TEXT not in kinds[name]:
                        kinds[name] |= found
            done += len(block.cells)
            last = block.cells if len(block.cells) else last
    if last is not None:
        note_total(tallies, last)
    return Survey(
        pa.schema({name: declared.get(name, pa.null()) for name in names}),
        {name: sorted(kind.value for kind in seen) for name, seen in kinds.items()},
        tallies=tallies,
    )


def read(root: Path, piece: Piece, source: Source, schema: pa.Schema) -> Iterator[pa.Table]:
    with open_text(root, piece, source.encoding) as window:
        if header := take_header(window, source, piece.format):
            fields = [(field, Spelling.of(source, field.name)) for field in schema]
            for block in _blocks(window, header):
                yield pa.table([_column(block, *each) for each in fields], schema=schema)


@dataclass(frozen=True)
class _Block:
    """Whole rows of a file: their text, which starts on `line`, and their cells."""

    window: Window
    header: Header
    line: int
    text: str
    cells: pa.RecordBatch

    def error(self, row: int, problem: str) -> DataError:
        line, _, _ = next(islice(self.header.dialect.rows(self.text, self.line), row, None))
        return self.window.error(line, problem)


def _blocks(window: Window, header: Header) -> Iterator[_Block]:
    # Each column of a block has a fixed cost, so a wide file comes in larger blocks.
    window.stride = min(1 + len(header.names) // COLUMNS_PER_STRIDE, MAX_STRIDE)
    while length := header.dialect.whole_rows(window):
        line = window.line
        text = window.take(length)
        cells = None
        if header.dialect.is_strict(text):
            with suppress(pa.ArrowInvalid):
                cells = _parse(text, header)
        if cells is None:
            cells = _parse_slowly(window, header, line, text)
        first, *rest = cells.columns
        if header.padded:
            rest = [pc.utf8_ltrim(column, " ") for column in rest]
        yield _Block(window, header, line, text, pa.record_batch([first, *rest], header.names))


def _parse(text: str, header: Header) -> pa.RecordBatch:
    data = f"\n{text}".encode()  # Arrow would drop a U+FEFF at the very start.
    keys = [str(index) for index in range(len(header.names))]
    table = pyarrow.csv.read_csv(
        pa.BufferReader(data),
        pyarrow.csv.ReadOptions(column_names=keys, block_size=len(data) + 1, use_threads=False),
        pyarrow.csv.ParseOptions(
            delimiter=header.dialect.delimiter,
            quote_char='"' if header.dialect.quotes else False,
            newlines_in_values=True,
        ),
        pyarrow.csv.ConvertOptions(column_types=dict.fromkeys(keys, pa.string()), check_utf8=False),
    )
    cells = pa.record_batch([column.combine_chunks() for column in table.columns], keys)
    blank = _rows_where(cells, is_blank(cells.column(0)), [None] * len(keys))
    return cells.filter(pc.invert(blank)) if blank.true_count else cells


def _parse_slowly(window: Window, header: Header, line: int, text: str) -> pa.RecordBatch:
    """Parse what Arrow cannot: spaces around quotes, and blank rows of another width."""
    width, rows = len(header.names), []
    for number, cells, _ in header.dialect.rows(text, line):
        if len(cells) != width:
            delimiter = header.dialect.delimiter
            hint = (
                "If the file has one column, set `source.delimiter` to a character that it lacks."
                if width == 1
                else "Give every row all of its fields."
            )
            raise window.error(
                number,
                f"the row has {len(cells)} field(s) and the header has {width}: "
                f"{excerpt(delimiter.join(cells))}. Put quotes around a field that holds "
                f"{delimiter!r} or a line break. {hint} {SKIP_HINT}",
            )
        rows.append(cells)
    columns = [pa.array([row[index] for row in rows], pa.string()) for index in range(width)]
    return pa.record_batch(columns, header.names)


def _rows_where(cells: pa.RecordBatch, mask: pa.Array, values: list[str] | list[None]) -> pa.Array:
    """Narrow `mask` to the rows whose cells equal `values`, where None stands for a blank."""
    for column, value in zip(cells.columns, values, strict=True):
        if not mask.true_count:
            break
        same = (
            is_blank(column) if value is None else pc.equal(pc.utf8_trim(column, " \ufeff"), value)
        )
        mask = pc.and_(mask, same)
    return mask


def _check_no_second_header(block: _Block) -> None:
    names = block.header.names
    repeats = _rows_where(block.cells, pc.ends_with(block.cells.column(0), names[0]), names)
    if len(names) > 1 and repeats.true_count:
        raise block.error(
            pc.index(repeats, True).as_py(),
            "the row repeats the column names. Remove it, or list joined files one by one. "
            "If `source.names` replaces a header, set `source.skip_rows: 1`.",
        )


def _check_unnamed_columns(block: _Block) -> None:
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


def _column(block: _Block, field: pa.Field, spelling: Spelling) -> pa.Array:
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
