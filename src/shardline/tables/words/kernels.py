"""From UTF-8 to the hashes of word n-grams, compiled."""

from typing import Any

import numpy as np
from numba import njit, uint64
from numpy.typing import NDArray

from shardline.tables.words.ngrams import ALONE, MARK, SEPARATOR, UNSEEN

Bytes = NDArray[np.uint8]
Words = NDArray[np.uint64]
Bounds = NDArray[np.int64]

_ODD = np.uint64(0x9E3779B97F4A7C15)


@njit(cache=True, nogil=True)
def code_points(data: Bytes, roles: Bytes) -> tuple[Bounds, bool]:
    """Those that have no role yet, and whether any of the others is a mark."""
    unseen, has_marks = {0}, False
    for at in range(len(data)):
        if data[at] >= 0xC0:
            point, _ = _decode(data, at, len(data))
            has_marks |= roles[point] == MARK
            if roles[point] == UNSEEN:
                unseen.add(point)
    return np.array(list(unseen)), has_marks


@njit(cache=True, nogil=True)
def ngrams(
    data: Bytes, offsets: Bounds, size: int, roles: Bytes, folded: Words
) -> tuple[Words, Bounds]:
    hashes, bounds = np.empty(len(data) // 2 + len(offsets), np.uint64), np.zeros_like(offsets)
    leaving = uint64(1)
    for _ in range(size - 1):
        leaving *= _ODD
    for row in range(len(offsets) - 1):
        own = hashes[bounds[row] :]
        count = _words(data, offsets[row], offsets[row + 1], roles, folded, own)
        rolling = uint64(0)
        for place in range(min(size, count)):
            rolling = rolling * _ODD + own[place]
        runs = max(count - size + 1, min(count, 1))
        for place in range(runs):
            first, own[place] = own[place], mixed(rolling)
            if place + size < count:
                rolling = (rolling - first * leaving) * _ODD + own[place + size]
        bounds[row + 1] = bounds[row] + runs
    return hashes[: bounds[-1]], bounds


@njit(inline="always")
def mixed(word: np.uint64) -> np.uint64:
    word = (word ^ word >> uint64(32)) * uint64(0xD6E8FEB86659FD93)
    word = (word ^ word >> uint64(32)) * uint64(0xD6E8FEB86659FD93)
    return word ^ word >> uint64(32)


@njit(inline="always")
def _words(data: Bytes, at: int, stop: int, roles: Bytes, folded: Words, out: Words) -> int:
    count, word, is_open, is_alone = 0, uint64(0), False, False
    while at < stop:
        point = np.int64(data[uint64(at)])
        if point < 0x80:
            at += 1
        else:
            point, at = _decode(data, at, stop)
        role = roles[uint64(point)]
        if is_open and role != MARK and (is_alone or role in (SEPARATOR, ALONE)):
            out[count] = mixed(word)
            count, word, is_open = count + 1, uint64(0), False
        if role == SEPARATOR or (role == MARK and not is_open):
            continue
        letters = folded[uint64(point)]
        while letters:
            word = (word ^ word >> uint64(29) ^ letters & uint64(0x1FFFFF)) * _ODD
            letters >>= uint64(21)
        is_open, is_alone = True, role == ALONE or (is_alone and role == MARK)
    if is_open:
        out[count] = mixed(word)
    return count + is_open


@njit(inline="always")
def _decode(data: Bytes, at: int, stop: int) -> tuple[Any, int]:
    """A code point beyond ASCII, and where the next begins. What is not UTF-8 is a space."""
    lead = np.int64(data[at])
    length = 2 if lead < 0xE0 else 3 if lead < 0xF0 else 4
    if lead < 0xC0 or at + length > stop:
        return 0x20, at + 1
    point = lead & (0xFF >> length + 1)
    for place in range(at + 1, at + length):
        point = point << 6 | data[place] & 0x3F
    return (point if point < 0x110000 else 0x20), at + length
