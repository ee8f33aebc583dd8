"""The top of a delimited file: lines to skip, the delimiter and the column names."""

import json
import re
from collections import Counter
from dataclasses import dataclass
from itertools import islice

from shardline.config.source import Source
from shardline.sources.pieces import Piece
from shardline.sources.readers.csv.dialect import Dialect
from shardline.sources.readers.text import LINE_BREAK, Window, excerpt

MAX_COLUMNS = 100_000
SKIP_HINT = "If a title stands above the header, set `source.skip_rows`."

_DELIMITERS = ",;\t|"
_SAMPLE_ROWS = 50
_EXCEL_HINT = re.compile(rf"sep=([!#-~\t]){LINE_BREAK}")


@dataclass(frozen=True)
class Header:
    dialect: Dialect
    names: list[str]
    line: int
    padded: bool = False  # Whether a space follows each delimiter, as in "a, b, c".

    @property
    def heading(self) -> str:
        """The parts of the header that decide how rows are read, as JSON."""
        return json.dumps([self.dialect.delimiter, self.names, self.padded])


def header_of(window: Window, piece: Piece, source: Source) -> Header | None:
    """Read the header. A span starts below it, and uses the one that the file's scan found."""
    if piece.span is None:
        return take_header(window, source, piece.format)
    delimiter, names, padded = json.loads(piece.span.heading)
    return Header(Dialect(delimiter, source.quotes), names, piece.span.heading_line, padded)


def take_header(window: Window, source: Source, format: str) -> Header | None:
    """Move the window to the first row of data. None if the file is blank."""
    window.skip_lines(source.skip_rows)
    delimiter = source.delimiter or ("\t" if format == "tsv" else None)
    if hint := _EXCEL_HINT.match(window.text):
        window.take(hint.end())
        delimiter = delimiter or hint[1]
    dialect = Dialect(delimiter or _sniff(window, source.quotes), source.quotes)
    if source.names:
        return Header(dialect, list(source.names), window.line)
    while length := dialect.whole_rows(window):
        if blank := dialect.past_blank_rows(window.text):
            window.take(blank)
            continue
        for line, cells, end in dialect.rows(window.text, window.line):
            first, *rest = dialect.as_written(window.take(end))[-len(cells) :]
            padded = {cell[:1] for cell in rest} == {" "} and not first.startswith(" ")
            header = Header(dialect, [cell.strip() for cell in cells], line, padded)
            _check_names(window, header, source)
            if format == "tsv" and not source.delimiter:
                _check_has_tabs(window, header)
            return header
        window.take(length)
    return None


def _sniff(window: Window, quotes: bool) -> str:
    """The delimiter that splits the header, and the first rows into as many cells."""
    window.skip_blank_blocks()
    sample = window.text + "\n" if window.ended else window.text
    widths = {
        delimiter: [
            len(cells)
            for _, cells, _ in islice(Dialect(delimiter, quotes).rows(sample), _SAMPLE_ROWS)
        ]
        for delimiter in _DELIMITERS
        if delimiter in sample
    }
    splitting = [delimiter for delimiter, seen in widths.items() if seen and seen[0] > 1]
    even = [delimiter for delimiter in splitting if len(set(widths[delimiter])) == 1]
    if len(even) > 1:
        raise window.error(
            window.line,
            f"both {even[0]!r} and {even[1]!r} could be the delimiter. Set `source.delimiter`.",
        )
    if splitting:
        return max(even or splitting, key=lambda delimiter: widths[delimiter][0])
    for delimiter, seen in widths.items():
        if delimiter != "," and seen[1:] and min(seen[len(seen) // 2 :]) > 1:
            raise window.error(
                window.line,
                f"the header has one field, but {delimiter!r} splits the rows below. {SKIP_HINT} "
                'If the file has one column, set `source.delimiter: ","`.',
            )
    return ","


def _check_has_tabs(window: Window, header: Header) -> None:
    """`to_csv("a.tsv")` writes commas, and such a file would pass for one column."""
    name, *others = header.names
    if not others and (found := [each for each in _DELIMITERS if each in name]):
        raise window.error(
            header.line,
            f"the header holds {found[0]!r} and no tab. Set `source.delimiter` to {found[0]!r}, "
            'or to "\\t" if the file has one column.',
        )


def _check_names(window: Window, header: Header, source: Source) -> None:
    if len(header.names) > MAX_COLUMNS:
        raise window.error(header.line, f"there are more columns than the limit, {MAX_COLUMNS:,}.")
    for name, count in Counter(header.names).items():
        if name and count > 1 and source.selects(name):
            raise window.error(
                header.line,
                f"{count} columns are named {excerpt(name)}. Name the columns with `source.names`, "
                "and pass over the file's own header, if it has one, with `source.skip_rows`.",
            )
