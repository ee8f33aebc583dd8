"""TFRecord's frame: a length (8 bytes), its checksum (4), the record, and its checksum (4)."""

import numpy as np
from numba import njit

from shardline.formats.tfrecord.columns import Bytes, Indices
from shardline.formats.tfrecord.kernels.machine import (
    HAS_CRC32C,
    crc_by_instruction,
    load32,
    load64,
    store32,
    store64,
)

HEADER, FOOTER = 12, 4
_ALL_ONES = 0xFFFFFFFF


def _crc_table() -> Indices:
    """Entry [k, b] is what byte b does to the CRC32C state when k zero bytes follow it."""
    table = np.empty((8, 256), np.int64)
    state = np.arange(256)
    for row in table:
        for _ in range(8):
            state = (state >> 1) ^ (state & 1) * 0x82F63B78
        row[:] = state
    return table


_TABLE = _crc_table()


@njit
def _crc_by_table(crc: int, word: int) -> int:
    word, crc = word ^ crc, 0
    for byte in range(8):
        crc ^= _TABLE[7 - byte, (word >> 8 * byte) & 0xFF]
    return crc


_crc_step = crc_by_instruction if HAS_CRC32C else _crc_by_table


@njit(forceinline=True)
def _checksum(data: Bytes, at: int, end: int) -> int:
    """TFRecord's masked CRC32C of `data[at:end]`, where `end` is at least 8."""
    crc = _ALL_ONES
    while at + 8 <= end:
        crc = _crc_step(crc, load64(data, at))
        at += 8
    if at < end:
        # The tail takes one step, as a word padded in front: zeros leave a state of 0 as it is.
        bits = 8 * (end - at)
        tail = load64(data, end - 8) >> 64 - bits
        crc = _crc_step(0, (tail ^ crc) << 64 - bits) ^ crc >> bits
    crc ^= _ALL_ONES
    return ((crc >> 15 | crc << 17) + 0xA282EAD8) & _ALL_ONES


@njit(cache=True, nogil=True)
def seal(out: Bytes, ends: Indices) -> None:
    """Write the frames of records that fill `out` and end at `ends`, with room left between."""
    at = 0
    for end in ends:
        store64(out, at, end - at - HEADER)
        store32(out, at + 8, _checksum(out, at, at + 8))
        store32(out, end, _checksum(out, at + HEADER, end))
        at = end + FOOTER


@njit(cache=True, nogil=True)
def unseal(data: Bytes, starts: Indices, ends: Indices) -> tuple[int, int]:
    """Find the whole, sound records at the start of `data`, as many as `starts` and `ends` hold.

    Returns their number, and the length of the next record: -1 if it fails a checksum, and 0 if
    its header was not reached.
    """
    at = 0
    for count in range(len(starts)):
        start = at + HEADER
        if start > len(data):
            return count, 0
        length = load64(data, at)
        if length < 0 or load32(data, at + 8) != _checksum(data, at, at + 8):
            return count, -1
        if length > len(data) - start - FOOTER:
            return count, length
        end = start + length
        if load32(data, end) != _checksum(data, start, end):
            return count, -1
        starts[count], ends[count] = start, end
        at = end + FOOTER
    return len(starts), 0
