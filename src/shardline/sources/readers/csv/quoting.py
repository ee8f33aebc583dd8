"""The usual quoting, recognised in bulk: each quote opens a field, closes it or is doubled.

Then a line break ends a row just if an even number of quotes come before it. Anything else, such
as 5" nail or a space beside a quoted field, is for the grammar in `dialect.py` to judge.
"""

import numpy as np

from shardline.sources.readers.line_ends import Offsets, line_ends

_QUOTE = ord('"')


def strict_rows(data: bytes, delimiter: str, quotes: bool) -> int:
    """The length of the whole rows that `data` starts with, or 0 at any doubt."""
    marks = _quotes(data, quotes)
    end = len(data)
    while end := _last_line_end(data, end):
        count = int(np.searchsorted(marks, end))
        if count % 2 == 0:
            return end if _are_usual(data, marks[:count], delimiter) else 0
        end = int(marks[count - 1])
    return 0


def strict_row_ends(data: bytes, delimiter: str, quotes: bool) -> Offsets | None:
    """The offset after each whole row, or None at any doubt."""
    marks, ends = _quotes(data, quotes), line_ends(data)
    if not _are_usual(data, marks, delimiter):
        return None
    return ends[np.searchsorted(marks, ends) % 2 == 0] if len(marks) else ends


def _quotes(data: bytes, quotes: bool) -> Offsets:
    if not quotes or b'"' not in data:
        return np.empty(0, np.int64)
    return np.flatnonzero(np.frombuffer(data, np.uint8) == _QUOTE)


def _last_line_end(data: bytes, before: int) -> int:
    feed = data.rfind(b"\n", 0, before)
    return max(feed, data.rfind(b"\r", feed + 1, before)) + 1


def _are_usual(data: bytes, marks: Offsets, delimiter: str) -> bool:
    codes = np.frombuffer(data, np.uint8)
    may_adjoin = np.zeros(256, bool)
    may_adjoin[list(f'"\r\n{delimiter}'.encode())] = True
    # At either end of the data, a quote is taken for its own neighbour.
    neighbours = np.concatenate([marks[::2] - 1, marks[1::2] + 1])
    return bool(may_adjoin[codes.take(neighbours, mode="clip")].all())
