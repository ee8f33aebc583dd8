"""`cuts: content`: where a shard ends depends on the rows there, and not on their numbers."""

import zlib

import numpy as np
import pyarrow as pa

from shardline.formats.arrow import lengths_of, one_array, plain, value_bytes
from shardline.formats.schema import is_bytes, is_text
from shardline.tables.hashing import hash_rows
from shardline.tables.reading import RowNumbers, take_column

SHORTEST = 1 / 8  # of the most that a shard can hold
WORDS = 16  # of a value are compared in bulk, and its rest row by row

_MASKS = np.array([(1 << 8 * count) - 1 for count in range(9)], np.uint64)


def cut_by_content(most: pa.Table) -> int:
    """A shard ends with the row of the lowest hash, among the rows that it could end with.

    An inserted or deleted row seldom changes which one that is, so later shards stay as they were.
    """
    return int(lowest_rows(most, int(len(most) * SHORTEST))[-1]) + 1


def lowest_rows(table: pa.Table, start: int) -> RowNumbers:
    """The rows from `start` on that share the lowest hash.

    A column counts only where those before it are equal, so an edit to it seldom moves a cut.
    """
    rows = np.arange(start, len(table))
    for place in range(table.num_columns):
        if len(rows) > 1:
            rows = rows[_lowest_values(take_column(table.column(place), rows))]
    return rows


def lowest_texts(
    data: bytes | bytearray | memoryview, starts: RowNumbers, stops: RowNumbers, delimiter: str = ""
) -> RowNumbers:
    """The same among stretches of `data`, of which a word counts only where those before are equal.

    A word is eight bytes, or ends with a `delimiter`.
    """
    rows = np.arange(len(starts))
    if len(data) < 8:
        data = bytes(data).ljust(8)
    words = np.ndarray(len(data) - 7, "<u8", data, strides=(1,))
    for _ in range(WORDS):
        lengths = np.minimum(stops - starts, 8)
        if len(rows) == 1 or not lengths.any():
            return rows
        at = np.minimum(starts, len(words) - 1)
        found = words[at] >> (8 * (starts - at)).astype(np.uint64)
        if delimiter:
            lengths = np.minimum(lengths, _up_to(ord(delimiter), found))
        kept = _lowest(_mixed(found & _MASKS[lengths]))
        rows, starts, stops = rows[kept], starts[kept] + lengths[kept], stops[kept]
    rests = [zlib.crc32(data[start:stop]) for start, stop in zip(starts, stops, strict=True)]
    return rows[_lowest(_mixed(np.array(rests, np.uint64)))]


def _lowest_values(column: pa.ChunkedArray) -> RowNumbers:
    values = plain(one_array(column))
    if values.null_count == len(values):
        return np.arange(len(values))
    if values.null_count:
        rows = np.flatnonzero(values.is_valid().to_numpy(zero_copy_only=False))
        return rows[_lowest_values(take_column(values, rows))]
    if pa.types.is_nested(values.type):
        return _lowest(hash_rows(pa.table({"": values}))[:, 0])
    data = value_bytes(values)
    if is_text(values.type) or is_bytes(values.type):
        stops = np.cumsum(lengths := lengths_of(values))
        return lowest_texts(data, stops - lengths, stops)
    width = len(data) // len(values)
    if width in (1, 2, 4, 8):
        return _lowest(_mixed(np.frombuffer(data, f"<u{width}").astype(np.uint64)))
    starts = np.arange(len(values)) * width
    return lowest_texts(data, starts, starts + width)


def _up_to(byte: int, words: np.ndarray) -> RowNumbers:
    """How many bytes of each word lie up to and with the first `byte`, or 8."""
    matches = (words.view(np.uint8) == byte).view("<u8")
    return np.bitwise_count(matches ^ (matches - np.uint64(1))).astype(np.int64) + 7 >> 3


def _mixed(words: np.ndarray) -> np.ndarray:
    """SplitMix64's output function."""
    words = words + np.uint64(0x9E3779B97F4A7C15)
    words = (words ^ words >> np.uint64(30)) * np.uint64(0xBF58476D1CE4E5B9)
    words = (words ^ words >> np.uint64(27)) * np.uint64(0x94D049BB133111EB)
    return words ^ words >> np.uint64(31)


def _lowest(hashes: np.ndarray) -> RowNumbers:
    return np.flatnonzero(hashes == hashes.min())
