"""A walk through a JSON document that holds one value at a time in memory."""

import json
import re
from collections.abc import Iterator
from typing import Any

from shardline.errors import DataError
from shardline.sources.readers.json.parsing import DECODER, MAX_DEPTH, explain
from shardline.sources.readers.text import Window, count_lines

_SPACE = re.compile(r"[ \t\r\n\ufeff]*")
_UNFINISHED_NUMBER = len("e+")


class Cursor:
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

    def value(self) -> tuple[int, Any]:
        """The line that the next value starts on, and that value."""
        self.peek()
        window, line = self._window, self.line
        while True:
            try:
                value, end = DECODER.raw_decode(window.text, self._at)
            except json.JSONDecodeError as error:
                cut_off = error.msg.startswith("Unterminated") or error.pos > len(window.text) - 16
                if window.ended or not cut_off:
                    self._move(error.pos)
                    raise window.error(self.line, explain(error)) from None
                self._extend()
            except (ValueError, RecursionError) as error:
                raise window.error(line, explain(error)) from None
            else:
                if window.ended or len(window.text) - end > _UNFINISHED_NUMBER:
                    self._move(end)
                    return line, value
                self._extend()

    def items(self, closing: str = "]") -> Iterator[None]:
        """After an opening bracket, yield before each member. The caller must then take it."""
        if self.skip(closing):
            return
        yield
        while self.skip(","):
            yield
        if not self.skip(closing):
            raise self.error(f"expected , or {closing} here. Check that the file is whole.")

    def keys(self) -> Iterator[str]:
        """After an opening brace, yield each key. The caller must then take its value."""
        for _ in self.items("}"):
            _, key = self.value()
            if not (isinstance(key, str) and self.skip(":")):
                raise self.error('expected "key": value here. Check that the file is whole.')
            yield key

    def pass_over(self, depth: int = 0) -> None:
        """Move past a value, which may be far larger than a row."""
        if self.skip("["):
            for _ in self.items():
                self.value()
        elif depth < MAX_DEPTH and self.skip("{"):
            for _ in self.keys():
                self.pass_over(depth + 1)
        else:
            self.value()

    def error(self, problem: str) -> DataError:
        return self._window.error(self.line, problem)

    def _move(self, to: int) -> None:
        if to > self._at:
            self.line += count_lines(self._window.text[self._at : to])
            self._at = to

    def _extend(self) -> None:
        self._window.take(self._at)
        self._at = 0
        self._window.extend()
