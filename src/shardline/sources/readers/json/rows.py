"""The objects of a JSON file, one after another: a line each, in an array, or spread out."""

import json
import math
import re
from collections import Counter
from collections.abc import Iterator
from typing import Any, NamedTuple

from shardline.sources.pieces import Piece
from shardline.sources.readers.text import LINE_BREAK, Window, count_lines, excerpt, whole_lines

BATCH_ROWS = 2_000
MAX_DEPTH = 32
TOO_DEEP = f"values are nested deeper than the limit of {MAX_DEPTH} levels."

_SPACE = re.compile(r"[ \t\r\n\ufeff]*")
_OBJECT_ON_A_LINE = re.compile(r"\s*+\{[^\r\n]*\}[ \t]*(?:[\r\n]|\Z)")


class Row(NamedTuple):
    line: int
    values: dict[str, Any]


def blocks(window: Window, piece: Piece) -> Iterator[tuple[str, Iterator[list[Row]]]]:
    """The file in blocks: the text of each, and its rows in batches, parsed only if asked for.

    A file that does not have an object on each line is one block, with no text. In JSON
    Lines, a file with a single object is a row, even if it looks like a wrapped table.
    """
    if piece.format != "jsonl":
        _check_not_wrapped(window)
    if not (piece.span or has_object_per_line(window)):
        yield "", _batches(window, _rows_of_document(window))
        return
    while window.text or not window.ended:
        line, text = window.line, window.text
        if length := len(text) if window.ended else whole_lines(text):
            block = window.take(length)
            yield block, _batches(window, _rows_of_lines(window, line, block))
        if not window.ended:
            window.extend()


def has_object_per_line(window: Window) -> bool:
    return _OBJECT_ON_A_LINE.match(window.text) is not None


def _check_not_wrapped(window: Window) -> None:
    """Refuse {"data": [rows]} and {"column": {"0": value}}, which would pass for one row."""
    cursor = _Cursor(window)
    if cursor.peek() != "{":
        return
    line, values = cursor.row()
    if any(isinstance(value, list | dict) for value in values.values()) and cursor.is_at_end():
        raise window.error(
            line,
            f"the file is one object, with the keys {excerpt(list(values))}. Save the rows as an "
            "array of objects (orient='records' in pandas). If the object is the only row, set "
            "`source.format: jsonl`.",
        )


def _batches(window: Window, rows: Iterator[Row]) -> Iterator[list[Row]]:
    """Batches that end when they are full, and whenever the window has moved on."""
    batch: list[Row] = []
    text = window.text
    for row in rows:
        batch.append(row)
        if len(batch) == BATCH_ROWS or window.text is not text:
            yield batch
            batch, text = [], window.text
    if batch:
        yield batch


def _rows_of_lines(window: Window, first: int, block: str) -> Iterator[Row]:
    for line, text in enumerate(re.split(LINE_BREAK, block), first):
        if text := text.strip(" \t\ufeff"):
            try:
                value = _DECODER.decode(text)
            except (ValueError, RecursionError) as error:
                raise window.error(line, _explain(error)) from None
            yield _row(window, line, value)


def _rows_of_document(window: Window) -> Iterator[Row]:
    """The members of an array, or else a series of objects laid out in any way."""
    cursor = _Cursor(window)
    if not cursor.skip("["):
        while cursor.peek():
            yield cursor.row()
        return
    if not cursor.skip("]"):
        yield cursor.row()
        while cursor.skip(","):
            yield cursor.row()
        if not cursor.skip("]"):
            raise window.error(cursor.line, "expected , or ] here. Check that the file is whole.")
    if cursor.peek():
        raise window.error(cursor.line, "text follows the array. Keep one array to a file.")


class _Cursor:
    """A position in a window, which it extends as far as the next value reaches."""

    def __init__(self, window: Window) -> None:
        self._window = window
        self._at = 0
        self.line = window.line

    def peek(self) -> str:
        """The next character that is not white space, or "" at the end."""
        while True:
            if space := _SPACE.match(self._window.text, self._at):
                self._move(space.end())
            if self._at < len(self._window.text) or self._window.ended:
                return self._window.text[self._at : self._at + 1]
            self._extend()

    def is_at_end(self) -> bool:
        """Whether only white space is left. Unlike `peek`, this takes nothing from the window."""
        while not (rest := self._window.text[self._at :].strip()) and not self._window.ended:
            self._window.extend()
        return not rest

    def skip(self, character: str) -> bool:
        found = self.peek() == character
        self._at += found
        return found

    def row(self) -> Row:
        self.peek()
        window, line = self._window, self.line
        while True:
            try:
                value, end = _DECODER.raw_decode(window.text, self._at)
            except json.JSONDecodeError as error:
                cut_off = error.msg.startswith("Unterminated") or error.pos > len(window.text) - 16
                if window.ended or not cut_off:
                    self._move(error.pos)
                    raise window.error(self.line, _explain(error)) from None
                self._extend()
            except (ValueError, RecursionError) as error:
                raise window.error(line, _explain(error)) from None
            else:
                self._move(end)
                return _row(window, line, value)

    def _move(self, to: int) -> None:
        if to > self._at:
            self.line += count_lines(self._window.text[self._at : to])
            self._at = to

    def _extend(self) -> None:
        self._window.take(self._at)
        self._at = 0
        self._window.extend()


def _row(window: Window, line: int, value: Any) -> Row:
    if not isinstance(value, dict):
        raise window.error(
            line, f'{excerpt(value)} is not an object. Write each row as {{"column": value}}.'
        )
    return Row(line, value)


def _explain(error: Exception) -> str:
    if isinstance(error, RecursionError):
        return TOO_DEEP
    if isinstance(error, json.JSONDecodeError):
        found = error.doc[error.pos : error.pos + 30]
        return (
            f"this is not valid JSON ({error.msg.removesuffix(' at')} at "
            f"{repr(found) if found else 'the end'}). Write one object per line, or one array "
            "of objects."
        )
    return str(error)


def _object(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    members = dict(pairs)
    if len(members) < len(pairs):
        [(key, _)] = Counter(key for key, _ in pairs).most_common(1)
        raise ValueError(f"the key {excerpt(key)} appears twice in one object. Keep one.")
    return members


def _float(text: str) -> float:
    if math.isinf(value := float(text)):
        raise ValueError(f"{excerpt(text)} is too large for a float. Write it as a string.")
    return value


_DECODER = json.JSONDecoder(object_pairs_hook=_object, parse_float=_float)
