"""Plain text: a row for each line, paragraph or file, with every line break made a newline."""

import re
from collections.abc import Iterator
from pathlib import Path

import pyarrow as pa

from shardline.config.source import Source
from shardline.sources.pieces import Piece
from shardline.sources.readers.text import LINE_BREAK, Window, open_text
from shardline.sources.readers.typed import conformed, survey_of
from shardline.sources.typing.surveys import Survey

SCHEMA = pa.schema({"text": pa.string()})

_SEPARATORS = {
    "line": re.compile(LINE_BREAK),
    "paragraph": re.compile(rf"{LINE_BREAK}(?:[^\S\r\n]*+{LINE_BREAK})++"),
    "file": re.compile("(?!)"),  # matches nowhere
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
            parts = list(filter(None, map(_without_blank_lines, parts)))
        elif unit == "file":
            parts = [re.sub(LINE_BREAK, "\n", part) for part in parts]
        yield parts
        if window.ended:
            return
        window.extend()


def _without_blank_lines(text: str) -> str:
    return "\n".join(line for line in re.split(LINE_BREAK, text) if line.strip())
