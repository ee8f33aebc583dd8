"""Cuts a large text file into spans of whole rows, at places that the rows there decide.

A span ends as a shard does under `cuts: content`, by a hash of a row's first fields. So an edit
leaves the other spans as they were, and they are not parsed again.
"""

import codecs
import io
from collections.abc import Callable, Iterator
from pathlib import Path

import numpy as np

from shardline.digests import fast_digest, finish, new_fast_hash
from shardline.sources import pieces
from shardline.sources.opening import open_stream
from shardline.sources.pieces import Piece, Span
from shardline.sources.readers import text
from shardline.sources.readers.line_ends import Offsets, count_line_ends, line_ends
from shardline.tables.cuts import lowest_texts

SHORTEST = 1 / 4  # of the most rows that a span can hold

# In these, a byte that looks like a quote, a delimiter or a line break is one.
_ENCODINGS = ("utf-8", "ascii", "iso8859-", "cp125")

RowEnds = Callable[[bytes], Offsets]
"""Given bytes that start with a row, the offset after each whole row."""


def steady(rows: int) -> int:
    """A power of two, so that rows which grow or shrink a little leave a span's limit as it is."""
    return 1 << (rows.bit_length() - 1)


def text_spans(
    root: Path, piece: Piece, window: text.Window, row_ends: RowEnds, delimiter: str
) -> Iterator[Span]:
    """The spans from the window's line on. From a broken row on, the rest is one span."""
    if not codecs.lookup(window.encoding).name.startswith(_ENCODINGS):
        return
    (file,) = piece.files
    with open_stream(root, file) as stream:
        start, line = _offset_of(window, stream), window.line
        stream.seek(start)
        held = _Held()
        while file.size - start > pieces.SPAN_BYTES:
            held.fill(stream, row_ends)
            if len(ends := held.ends) == 1:
                break
            fitting = int(np.searchsorted(ends, pieces.SPAN_BYTES, "right")) - 1
            most = steady(max(1, fitting))
            least = int(most * SHORTEST)
            starts, stops = ends[least:most], ends[least + 1 : most + 1]
            count = least + int(lowest_texts(held.data, starts, stops, delimiter)[-1]) + 1
            size = int(ends[count])
            yield Span(start, start + size, size, fast_digest(held.data[:size]), line)
            line += sum(map(count_line_ends, _in_blocks(held.data[:size], ends[: count + 1])))
            held.drop(count)
            start += size
        if start < file.size:
            (state := new_fast_hash()).update(held.data)
            while data := stream.read(text.BLOCK_BYTES):
                state.update(data)
            yield Span(start, file.size, file.size - start, finish(state), line)


class _Held:
    """The bytes that are read and in no span yet. `ends` has 0, and the offset after each row.

    One buffer serves for all spans, since fresh memory costs more than finding the rows does.
    """

    def __init__(self) -> None:
        self._buffer, self._size = bytearray(), 0
        self.ends: Offsets = np.zeros(1, np.int64)

    @property
    def data(self) -> memoryview:
        return memoryview(self._buffer)[: self._size]

    def fill(self, stream: io.BufferedReader, row_ends: RowEnds) -> None:
        """Read on until the whole rows would fill a span."""
        found, end = [self.ends], int(self.ends[-1])
        while end <= pieces.SPAN_BYTES and self._size - end <= text.MAX_ROW_CHARACTERS:
            if not (data := _read(stream, max(text.BLOCK_BYTES, self._size - end))):
                break
            self._buffer[self._size : self._size + len(data)] = data
            self._size += len(data)
            if len(more := row_ends(bytes(self.data[end:]))):
                found.append(more + end)
                end += int(more[-1])
        self.ends = np.concatenate(found)

    def drop(self, rows: int) -> None:
        size = int(self.ends[rows])
        self.data[: self._size - size] = self.data[size:]
        self._size, self.ends = self._size - size, self.ends[rows:] - size


def _in_blocks(rows: memoryview, ends: Offsets) -> Iterator[memoryview]:
    """Whole rows at a time, few enough for the processor's cache."""
    places = ends[np.searchsorted(ends, np.arange(0, len(rows), text.BLOCK_BYTES))]
    return (rows[start:stop] for start, stop in zip(places, [*places[1:], len(rows)], strict=True))


def _offset_of(window: text.Window, stream: io.BufferedReader) -> int:
    """Where the window's line starts. The first starts after any byte order mark."""
    offset, before = 0, window.line - 1
    if not before and codecs.lookup(window.encoding).name.startswith("utf-8"):
        while stream.read(3) == codecs.BOM_UTF8:
            offset += 3
    while before and (data := _read(stream, text.BLOCK_BYTES)):
        ends = line_ends(data)
        if len(ends) >= before:
            return offset + int(ends[before - 1])
        offset, before = offset + len(data), before - len(ends)
    return offset


def _read(stream: io.BufferedReader, size: int) -> bytes:
    """A block that does not end inside a CRLF."""
    data = stream.read(size)
    return data + stream.read(1) if data[-1:] == b"\r" and stream.peek(1)[:1] == b"\n" else data
