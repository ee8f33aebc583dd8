"""Columns into `tf.train.Example` records: a size pass over each column, then a fill pass.

Every level of an Example is a length-delimited protobuf field:

    Example { 1: Features { 1: entry { 1: key, 2: Feature { kind: list { 1: string, ... } } } } }

So one routine writes all three kinds, since packed numbers are a single string.
"""

import functools
from typing import Any, NamedTuple

import numpy as np
from numba import njit
from numba.cpython.unsafe.numbers import leading_zeros
from numpy.typing import NDArray

from shardline.formats.tfrecord.columns import Bytes, Indices
from shardline.formats.tfrecord.kernels.framing import FOOTER, HEADER, seal
from shardline.formats.tfrecord.kernels.machine import copy, store8, store32


class Entries(NamedTuple):
    """One feature in each row. Row `r` has the strings `firsts[r]:firsts[r + 1]`, and string `s`
    is `data[starts[s]:starts[s + 1]]`. Strings shorter than `shortest` are left out.
    """

    key: Bytes
    kind: int
    shortest: int
    present: NDArray[np.bool_]
    firsts: Indices
    starts: Indices
    data: Bytes


def records(columns: list[Entries], rows: int) -> Bytes:
    """The framed records of `rows` rows."""
    columns = [Entries(*map(_read_only, column)) for column in columns]
    sizes = np.zeros(rows, np.int64)
    list_sizes = [_measure(sizes, column) for column in columns]
    out, cursors = _open_records(sizes)
    for column, list_size in zip(columns, list_sizes, strict=True):
        _fill(out, cursors, list_size, column)
    seal(out, cursors)
    return out


def _read_only(value: Any) -> Any:
    """numba compiles anew for each mix of writable and read-only arrays. This leaves one mix."""
    if isinstance(value, np.ndarray):
        value = value.view()
        value.flags.writeable = False
    return value


def pack_varints(offsets: Indices, values: NDArray[np.integer]) -> tuple[Indices, Bytes]:
    """Where each row starts, and the bytes, once `values` are written as varints.

    The varints of token ids vary in length at random, so a branch on length would often be
    mispredicted. They are looked up instead: a store of four bytes, and a step of the true length.
    """
    return _pack_varints(_read_only(offsets), _read_only(values), _short_varints())


@functools.cache
def _short_varints() -> NDArray[np.uint32]:
    """For each value that a large vocabulary has: its varint in three bytes, then its length."""
    value = np.arange(1 << 18, dtype=np.uint32)
    words = value & 0x7F | value << 1 & 0x7F00 | value << 2 & 0x7F0000
    words[: 1 << 7] |= 0x01_000000
    words[1 << 7 : 1 << 14] |= 0x02_000080
    words[1 << 14 :] |= 0x03_008080
    return words.astype(np.uint32, copy=False)


@njit(cache=True, nogil=True)
def _pack_varints(
    offsets: Indices, values: NDArray[np.integer], table: NDArray[np.uint32]
) -> tuple[Indices, Bytes]:
    out, starts = np.empty(10 * len(values), np.uint8), np.empty(len(offsets), np.int64)
    at = starts[0] = 0
    for row in range(1, len(offsets)):
        # Unsigned indices spare numba's test for negative ones.
        for index in range(np.uint64(offsets[row - 1]), np.uint64(offsets[row])):
            value = np.uint64(np.int64(values[index]))
            if value < np.uint64(len(table)):
                word = table[value]
                store32(out, at, word)
                at += word >> 24
            else:
                at = _put_varint(out, at, np.int64(value))
        starts[row] = at
    return starts, out[:at]


@njit
def _put_varint(out: Bytes, at: int, value: int) -> int:
    while value >> 7:
        store8(out, at, value | 0x80)
        value = value >> 7 & (1 << 57) - 1  # a logical shift: a negative value takes ten bytes
        at += 1
    store8(out, at, value)
    return at + 1


@njit
def _open_field(out: Bytes, at: int, number: int, size: int) -> int:
    store8(out, at, number << 3 | 2)
    return _put_varint(out, at + 1, size)


@njit
def _field_size(size: int) -> int:
    """The bytes of a field whose content has `size`: its tag, its length and that content."""
    return size + 2 if size < 0x80 else size + 1 + (70 - leading_zeros(size)) // 7


@njit(cache=True, nogil=True)
def _measure(sizes: Indices, column: Entries) -> Indices:
    """Add this column's entries to the rows' `sizes`, and return the sizes of its lists."""
    key, _, shortest, present, firsts, starts, _ = column
    list_sizes = np.zeros(len(sizes), np.int64)
    for row in range(len(sizes)):
        if present[row]:
            size = 0
            for string in range(firsts[row], firsts[row + 1]):
                length = starts[string + 1] - starts[string]
                if length >= shortest:
                    size += _field_size(length)
            list_sizes[row] = size
            sizes[row] += _field_size(_field_size(len(key)) + _field_size(_field_size(size)))
    return list_sizes


@njit(cache=True, nogil=True)
def _open_records(sizes: Indices) -> tuple[Bytes, Indices]:
    """A buffer for records whose entries have `sizes`, and where each one's first entry goes."""
    total = 0
    for size in sizes:
        total += HEADER + _field_size(size) + FOOTER
    out, cursors = np.empty(total, np.uint8), np.empty(len(sizes), np.int64)
    at = 0
    for row in range(len(sizes)):
        cursors[row] = _open_field(out, at + HEADER, 1, sizes[row])
        at = cursors[row] + sizes[row] + FOOTER
    return out, cursors


@njit(cache=True, nogil=True)
def _fill(out: Bytes, cursors: Indices, list_sizes: Indices, column: Entries) -> None:
    """Write this column's entry in each row at its cursor, and move the cursor past it."""
    key, kind, shortest, present, firsts, starts, data = column
    for row in range(len(cursors)):
        if present[row]:
            feature_size = _field_size(list_sizes[row])
            entry_size = _field_size(len(key)) + _field_size(feature_size)
            at = _open_field(out, cursors[row], 1, entry_size)
            at = _open_field(out, at, 1, len(key))
            copy(out, at, key, 0, len(key))
            at = _open_field(out, at + len(key), 2, feature_size)
            at = _open_field(out, at, kind, list_sizes[row])
            for string in range(firsts[row], firsts[row + 1]):
                length = starts[string + 1] - starts[string]
                if length >= shortest:
                    at = _open_field(out, at, 1, length)
                    copy(out, at, data, starts[string], length)
                    at += length
            cursors[row] = at
