"""A delimited file in blocks of whole rows, parsed strictly and as text."""

import codecs
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from itertools import islice

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from shardline.errors import DataError
from shardline.formats.arrow import one_array
from shardline.sources.readers.csv.cells import is_blank
from shardline.sources.readers.csv.dialect import Dialect
from shardline.sources.readers.csv.header import SKIP_HINT, Header
from shardline.sources.readers.text import Window, excerpt

COLUMNS_PER_STRIDE = 256
MAX_STRIDE = 32


@dataclass(frozen=True)
class Block:
    """Whole rows of a file: their text in UTF-8, which starts on `line`, and their cells."""

    window: Window
    header: Header
    line: int
    data: memoryview
    cells: pa.RecordBatch

    def error(self, row: int, problem: str) -> DataError:
        rows = self.header.dialect.rows(str(self.data, "utf-8"), self.line)
        line, _, _ = next(islice(rows, row, None))
        return self.window.error(line, problem)


def blocks(window: Window, header: Header, *, with_arrow: bool = True) -> Iterator[Block]:
    # Each column of a block has a fixed cost, so a wide file comes in larger blocks.
    window.stride = min(1 + len(header.names) // COLUMNS_PER_STRIDE, MAX_STRIDE)
    while True:
        line = window.line
        data, is_strict = _take_rows(window, header.dialect)
        if not data:
            return
        cells = None
        if is_strict and with_arrow:
            with suppress(pa.ArrowInvalid):
                cells = _parse(data, header)
        if cells is None:
            cells = _parse_slowly(window, header, line, str(data, "utf-8"))
        first, *rest = cells.columns
        if header.padded:
            rest = [pc.utf8_ltrim(column, " ") for column in rest]
        yield Block(window, header, line, data, pa.record_batch([first, *rest], header.names))


def _take_rows(window: Window, dialect: Dialect) -> tuple[memoryview, bool]:
    """The next whole rows in UTF-8, and whether Arrow can be trusted with them."""
    if data := window.take_undecoded(dialect.strict_rows):
        return data, True
    text = window.take(dialect.whole_rows(window))
    encoded = text.encode()
    is_strict = dialect.strict_rows(encoded) == len(encoded) or dialect.is_strict(text)
    return memoryview(encoded), is_strict


def _parse(data: memoryview, header: Header) -> pa.RecordBatch:
    if bytes(data[:3]) == codecs.BOM_UTF8:  # Arrow would drop it.
        data = memoryview(b"\n" + data)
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
    cells = pa.record_batch([one_array(column) for column in table.columns], keys)
    blank = rows_where(cells, is_blank(cells.column(0)), [None] * len(keys))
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


def rows_where(cells: pa.RecordBatch, mask: pa.Array, values: list[str] | list[None]) -> pa.Array:
    """Narrow `mask` to the rows whose cells equal `values`, where None stands for a blank."""
    for column, value in zip(cells.columns, values, strict=True):
        if not mask.true_count:
            break
        same = (
            is_blank(column) if value is None else pc.equal(pc.utf8_trim(column, " \ufeff"), value)
        )
        mask = pc.and_(mask, same)
    return mask
