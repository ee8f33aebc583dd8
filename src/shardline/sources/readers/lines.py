"""Plain text: a row for each line, paragraph or file, with every line break made a newline."""

import re
from collections.abc import Iterator
from pathlib import Path

import pyarrow as pa

from shardline.config.source import Source
from shardline.sources.pieces import Piece
from shardline.sources.readers.text import Window, open_text
from shardline.sources.readers.typed import conformed, survey_of
from shardline.sources.surveys import Survey

SCHEMA = pa.schema({"text": pa.string()})

_BREAK = r"(?>\r\n?|\n)"
_SEPARATORS = {
    "line": re.compile(_BREAK),
    "paragraph": re.compile(rf"{_BREAK}(?:[^\S\r\n]*+{_BREAK})++"),
    "file": re.compile("(?!)"),
}


def survey(root: Path, piece: Piece, source: Source) -> Survey:
    return survey_of(piece.name, SCHEMA, source)


def read(root: Path, piece: Piece, source: Source, schema: pa.Schema) -> Iterator[pa.Table]:
    with open_text(root, piece, source.encoding) as window:
        window.skip_lines(source.skip_rows)
        tables = (pa.table([rows], schema=SCHEMA) for rows in _rows(window, source.row_per))
        yield from conformed(piece.name, tables, schema)


def _rows(window: Window, unit: str) -> Iterator[list[str]]:
    while True:
        *parts, rest = _SEPARATORS[unit].split(window.text)
        window.take(len(window.text) - len(rest))
        if window.ended and (rest or unit == "file"):
            parts.append(rest)
        if unit == "paragraph":
            yield [text for part in parts if (text := _without_blank_lines(part))]
        else:
            yield parts if unit == "line" else [re.sub(_BREAK, "\n", part) for part in parts]
        if window.ended:
            return
        window.extend()


def _without_blank_lines(text: str) -> str:
    return "\n".join(line for line in re.split(_BREAK, text) if line.strip())
