"""Plain text: a row for each line, paragraph or file, with every line break made a newline."""

import re
from collections.abc import Callable, Iterator
from pathlib import Path

import pyarrow as pa

from shardline.config.source import Source
from shardline.sources.pieces import Piece
from shardline.sources.readers.text import Window, open_text
from shardline.sources.readers.typed import conformed, survey_of
from shardline.sources.typing.surveys import Survey

SCHEMA = pa.schema({"text": pa.string()})

_SPLITS: dict[str, Callable[[str], list[str]]] = {
    "line": lambda text: text.split("\n"),
    "paragraph": re.compile(r"\n\s*\n").split,
    "file": lambda text: [text],
}


def survey(root: Path, piece: Piece, source: Source) -> Survey:
    return survey_of(piece.name, SCHEMA, source)


def read(root: Path, piece: Piece, source: Source, schema: pa.Schema) -> Iterator[pa.Table]:
    with open_text(root, piece, source.encoding) as window:
        window.skip_lines(source.skip_rows)
        tables = (pa.table([rows], schema=SCHEMA) for rows in _rows(window, source.row_per))
        yield from conformed(piece.name, tables, schema)


def _rows(window: Window, row_per: str) -> Iterator[list[str]]:
    while True:
        window.text = window.text.replace("\r\n", "\n").replace("\r", "\n")
        rows = _SPLITS[row_per](window.text)
        rest = rows.pop()
        window.take(len(window.text) - len(rest))
        if window.ended and (rest or row_per == "file"):
            rows.append(rest)
        if row_per == "paragraph":
            rows = list(filter(None, map(_without_blank_lines, rows)))
        yield rows
        if window.ended:
            return
        window.extend()


def _without_blank_lines(text: str) -> str:
    return "\n".join(line for line in text.split("\n") if line.strip())
