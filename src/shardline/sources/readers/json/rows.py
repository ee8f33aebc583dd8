"""The rows of a JSON file in turn: a line each, in an array, under a key, or spread out."""

import re
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

from shardline.sources.pieces import Piece
from shardline.sources.readers.json.cursor import Cursor
from shardline.sources.readers.json.keyed import check_not_wrapped, values_under
from shardline.sources.readers.json.parsing import DECODER, explain
from shardline.sources.readers.text import Window, count_lines, excerpt, whole_lines
from shardline.sources.series import is_tiny

BATCH_ROWS = 2_000

_FILLED_LINE = re.compile(r"[^ \t\r\n\ufeff][^\r\n]*")
_OBJECT_ON_A_LINE = re.compile(r"\s*+\{[^\r\n]*\}[ \t]*(?:[\r\n]|\Z)")
_LISTS_ON_LINES = re.compile(r"\s*+\[[^\r\n]*\][ \t]*[\r\n]\s*+\[")
_FLAT_LIST = re.compile(r"\s*+\[[ \t]*+[^\s\[\]{]")
_ARRAY_OF_OBJECTS = re.compile(r"\s*+\[\s*+\{")

_Values = Iterator[tuple[int, Any]]
"""Parsed values, each after its line."""


class Row(NamedTuple):
    line: int
    values: dict[str, Any]


def blocks(
    window: Window, piece: Piece, names: Sequence[str] | None
) -> Iterator[tuple[str, Iterator[list[Row]]]]:
    """The file in blocks: the text of each, and its rows in batches, parsed only if asked for.

    A file that does not have an object on each line is one block. Its text is empty, as is a tiny
    file's. In JSON Lines, a single object is a row, even if it looks like a wrapped table.
    """
    if piece.rows_key is not None:
        yield "", _batches(window, values_under(Cursor(window), piece.rows_key), names)
        return
    if piece.format != "jsonl":
        check_not_wrapped(window)
    if not (piece.span or has_object_per_line(window) or _has_list_per_line(window, piece)):
        yield "", _batches(window, _values_of_document(Cursor(window)), names)
        return
    while window.text or not window.ended:
        line, text = window.line, window.text
        if length := len(text) if window.ended else whole_lines(text):
            block = window.take(length)
            batches = _batches(window, _values_of_lines(window, line, block), names)
            yield "" if is_tiny(piece) else block, batches
        if not window.ended:
            window.extend()


def has_object_per_line(window: Window) -> bool:
    return _OBJECT_ON_A_LINE.match(window.text) is not None


def _has_list_per_line(window: Window, piece: Piece) -> bool:
    """Whether each line is a list. A .jsonl file may also hold one array of all rows."""
    if piece.format != "jsonl" or _ARRAY_OF_OBJECTS.match(window.text):
        return False
    return bool(_FLAT_LIST.match(window.text) or _LISTS_ON_LINES.match(window.text))


def _batches(window: Window, values: _Values, names: Sequence[str] | None) -> Iterator[list[Row]]:
    """Batches that end when they are full, and whenever the window has moved on."""
    batch: list[Row] = []
    text = window.text
    for line, value in values:
        row = value if type(value) is dict else _named(window, line, value, names)
        batch.append(Row(line, row))
        if len(batch) == BATCH_ROWS or window.text is not text:
            yield batch
            batch, text = [], window.text
    if batch:
        yield batch


def _named(window: Window, line: int, value: Any, names: Sequence[str] | None) -> dict[str, Any]:
    """A row that is a list of values, or one bare value."""
    if not names:
        raise window.error(
            line,
            f'{excerpt(value)} is not an object. Write each row as {{"column": value}}, or name '
            "the values of a row with `source.names`, as in `names: [text, label]`.",
        )
    values = value if isinstance(value, list) else [value]
    if len(values) != len(names):
        raise window.error(
            line,
            f"the row has {len(values)} value(s) and `source.names` has {len(names)}: "
            f"{excerpt(value)}. Give every row a value for each name.",
        )
    return dict(zip(names, values, strict=True))


def _values_of_lines(window: Window, line: int, block: str) -> _Values:
    end = 0
    for found in _FILLED_LINE.finditer(block):
        line += count_lines(block[end : found.start()])
        end = found.end()
        try:
            value = DECODER.decode(found[0].rstrip(" \t\ufeff"))
        except (ValueError, RecursionError) as error:
            raise window.error(line, explain(error)) from None
        yield line, value


def _values_of_document(cursor: Cursor) -> _Values:
    """The members of an array, or else a series of objects laid out in any way."""
    if not cursor.skip("["):
        while cursor.peek():
            yield cursor.value()
        return
    for _ in cursor.items():
        yield cursor.value()
    if cursor.peek():
        raise cursor.error("text follows the array. Keep one array to a file.")
