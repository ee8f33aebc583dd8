"""The grammar of delimited text: RFC 4180, with any delimiter and line break, and spaces
allowed around a quoted field.

Arrow's parser is fast, but takes an unclosed quote for a field that runs to the end of the file
and knows no line numbers. It is only given text that this grammar accepts.
"""

import re
from collections.abc import Iterator

from shardline.sources.readers.csv.quoting import strict_rows
from shardline.sources.readers.text import LINE_BREAK, Window, count_lines, whole_lines

_QUOTED = r'"(?>[^"]*+(?:""[^"]*+)*)"'


class Dialect:
    def __init__(self, delimiter: str, quotes: bool) -> None:
        self.delimiter = delimiter
        self.quotes = quotes
        stop = rf"{re.escape(delimiter)}\r\n"
        pad = "" if delimiter == " " else " *+"
        # A quote opens a field only at the field's start. Elsewhere it is text, as in 5" nail.
        bare = rf'(?!{pad}")[^{stop}]*+'
        cell = rf"(?:{pad}{_QUOTED}{pad}|{bare})" if quotes else rf"[^{stop}]*+"
        cells = rf"(?>{cell}(?:{re.escape(delimiter)}{cell})*)"
        blank_cell = rf"[^\S{stop}]*+"
        if quotes:
            blank_cell = rf'(?>{pad}"\s*+"{pad}|{blank_cell})'
        blank_row = rf"{blank_cell}(?:{re.escape(delimiter)}{blank_cell})*+{LINE_BREAK}"
        blank_lines = rf"[\s{stop}]*[\r\n]"  # Any number of them, in one step.
        self._blank = re.compile(rf"(?:{blank_lines}|{blank_row})*+")
        self._cell = re.compile(rf"({cell})[{stop}]")
        self._row = re.compile(rf"({cells}){LINE_BREAK}")
        self._rows = re.compile(rf"(?:{blank_lines}|{cells}{LINE_BREAK})*+")
        self._cells = re.compile(cells)
        self._quoted = re.compile(rf"{pad}({_QUOTED}){pad}")
        self._unspaced = re.compile(rf"(?:(?:{_QUOTED}|{bare})[{stop}]++)*+")

    def strict_rows(self, data: bytes) -> int:
        """The length of the whole rows that a quick check finds strictly quoted, or else 0."""
        return strict_rows(data, self.delimiter, self.quotes)

    def is_strict(self, rows: str) -> bool:
        """Whether no space stands between a delimiter and a quote, which Arrow would misread."""
        suspect = self.quotes and (' "' in rows or '" ' in rows)
        return not suspect or self._unspaced.fullmatch(rows) is not None

    def as_written(self, rows: str) -> list[str]:
        """The cells of whole rows, with their quotes and spaces."""
        return self._cell.findall(rows.rstrip("\r\n") + "\n")

    def rows(self, text: str, line: int = 1) -> Iterator[tuple[int, list[str], int]]:
        """Line, cells and end offset of each row that is not blank, up to any broken row."""
        end = 0
        while row := self._row.match(text, start := self.past_blank_rows(text, end)):
            if start > end:
                line += count_lines(text[end:start])
            end = row.end()
            cells = [self._unquote(cell) for cell in self.as_written(row[1])]
            if any(cell.strip() for cell in cells):
                yield line, cells, end
            line += count_lines(row[0])

    def past_blank_rows(self, text: str, start: int = 0) -> int:
        return _matched(self._blank, text, start)

    def whole_rows(self, window: Window) -> int:
        """Extend the window until it starts with whole rows, and give their length (0: the end)."""
        while True:
            if window.ended and window.text and window.text[-1] not in "\r\n":
                window.text += "\n"
            text = window.text
            if end := self.strict_rows(data := text.encode()):
                return len(text) - len(data[end:].decode())
            is_quoted = self.quotes and '"' in text
            length = _matched(self._rows, text) if is_quoted else whole_lines(text)
            if length or (window.ended and not text):
                return length
            self._check_quotes(window)
            window.extend()

    def row_ends(self, text: str) -> list[int]:
        ends = [0]
        while row := self._row.match(text, ends[-1]):
            ends.append(row.end())
        return ends[1:]

    def _check_quotes(self, window: Window) -> None:
        """Raise if the window's first row is broken, and not merely unfinished."""
        text = window.text
        stop = _matched(self._cells, text)
        stop += text.startswith(self.delimiter, stop)  # The cell after it is the unfinished one.
        stop = len(text) - len(text[stop:].lstrip(" "))
        if stop == len(text) or (text[stop] == '"' and not window.ended):
            return
        if text[stop] == '"':
            line, problem = count_lines(text[:stop]), "a quote opens a field and is never closed"
        else:
            line, problem = 0, "text follows the closing quote of a field in this row"
        raise window.error(
            window.line + line,
            f'{problem}. Write a quote inside a quoted field as "", check `source.delimiter`, or '
            "set `source.quotes: false` if quotes are ordinary text in this file.",
        )

    def _unquote(self, cell: str) -> str:
        quoted = self.quotes and self._quoted.fullmatch(cell)
        return quoted[1][1:-1].replace('""', '"') if quoted else cell


def _matched(pattern: re.Pattern[str], text: str, start: int = 0) -> int:
    match = pattern.match(text, start)
    return match.end() if match else 0
