"""Protobuf messages into their fields, one level of many messages at a time.

The bytes may be anything: no read goes past the end of the span that it was given.
"""

import numpy as np
from numba import njit

from shardline.formats.tfrecord.columns import Bytes, Indices
from shardline.formats.tfrecord.kernels.machine import copy, load8

VARINT, DELIMITED, FIXED32 = 0, 2, 5
MALFORMED = -1


@njit
def _varint(data: Bytes, at: int, end: int) -> tuple[int, int]:
    """The varint at `at` and where it ends, which is past `end` if it is cut or too long."""
    value = 0
    for index in range(min(end - at, 10)):
        byte = load8(data, at + index)
        value |= (byte & 0x7F) << 7 * index
        if byte < 0x80:
            return value, at + index + 1
    return 0, end + 1


@njit
def _field(data: Bytes, at: int, end: int) -> tuple[int, int, int]:
    """The tag of the field at `at`, and the span of its content."""
    tag, start = _varint(data, at, end)
    stop = end + 1
    if tag & 7 == DELIMITED:
        size, start = _varint(data, start, end)
        if 0 <= size <= end:
            stop = start + size
    elif tag & 7 == VARINT:
        stop = _varint(data, start, end)[1]
    elif tag & 7 == FIXED32:
        stop = start + 4
    return (tag, start, stop) if stop <= end else (MALFORMED, end, end)


@njit(cache=True, nogil=True)
def split_fields(data: Bytes, starts: Indices, ends: Indices) -> Indices:
    """Four rows, with a column for each field of the messages given: message, tag, start, end."""
    count = 0
    for message in range(len(starts)):
        at = starts[message]
        while at < ends[message]:
            at = _field(data, at, ends[message])[2]
            count += 1
    fields = np.empty((4, count), np.int64)
    count = 0
    for message in range(len(starts)):
        at = starts[message]
        while at < ends[message]:
            tag, start, at = _field(data, at, ends[message])
            fields[0, count], fields[1, count] = message, tag
            fields[2, count], fields[3, count] = start, at
            count += 1
    return fields


@njit(cache=True, nogil=True)
def join_spans(data: Bytes, starts: Indices, offsets: Indices) -> Bytes:
    """The spans of `data` that begin at `starts`, laid end to end at `offsets`."""
    out = np.empty(offsets[-1], np.uint8)
    for span in range(len(starts)):
        copy(out, offsets[span], data, starts[span], offsets[span + 1] - offsets[span])
    return out


@njit(cache=True, nogil=True)
def unpack_varints(data: Bytes, starts: Indices, ends: Indices, out: Indices) -> Indices:
    """Decode each span's varints into `out`, which has room for one a byte.

    Returns how many each span holds, or MALFORMED.
    """
    counts = np.empty(len(starts), np.int64)
    total = 0
    for span in range(len(starts)):
        at, end, before = starts[span], ends[span], total
        while at < end:
            out[total], at = _varint(data, at, end)
            total += 1
        counts[span] = total - before if at == end else MALFORMED
    return counts
