"""Vectorised `memcpy`: many spans of this process's memory, by address, in a few NumPy calls.

A shuffled batch draws on as many shards as it has rows, so a call per shard would soon be a call
per row. All mapped shards lie in one address space, though, and an array laid over that space
reaches them with one index. Only the spans asked for are touched, never the gaps between shards.

The caller vouches that each span lies inside a buffer that it keeps alive.
"""

import ctypes
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import DTypeLike, NDArray

from shardline.feed.order.schedule import Indices

_LONG = 1 << 13  # bytes from which a span repays a call of its own


def read(addresses: Indices, dtype: DTypeLike, count: int = 1) -> NDArray[Any]:
    """A new flat array of the `count` values found at each address."""
    size = np.dtype(dtype).itemsize * count
    if len(addresses) and 0 < size < _LONG:
        return _read_short(addresses, size).view(dtype)
    out = np.empty(len(addresses) * count, dtype)
    copy(out, np.arange(len(addresses)) * count, addresses, np.full(len(addresses), count))
    return out


def copy(out: NDArray[Any], starts: Indices, addresses: Indices, counts: Indices) -> None:
    """Put the `counts[i]` values at `addresses[i]` into the flat array `out`, from `starts[i]`."""
    targets, sizes = starts * out.itemsize, counts * out.itemsize
    long = sizes >= _LONG
    spans = np.column_stack([targets[long] + out.ctypes.data, addresses[long], sizes[long]])
    for target, address, size in spans.tolist():
        ctypes.memmove(target, address, size)

    # One call moves spans of one size. Any span is covered by two of the largest power of two
    # that fits in it, one at its head and one at its tail, so a dozen sizes serve for all.
    bit_lengths = np.where(long, 0, np.frexp(sizes)[1])
    for power in np.flatnonzero(np.bincount(bit_lengths)[1:]).tolist():
        size = 1 << power
        chosen = np.flatnonzero(bit_lengths == power + 1)
        windows = _windows(out, out.nbytes, size)
        for shift in (0, sizes[chosen] - size):
            windows[targets[chosen] + shift] = _read_short(addresses[chosen] + shift, size)


def _read_short(addresses: Indices, size: int) -> NDArray[np.void]:
    lowest = int(addresses.min())
    extent = int(addresses.max()) - lowest + size
    return _windows(pa.foreign_buffer(lowest, extent), extent, size)[addresses - lowest]


def _windows(buffer: Any, extent: int, size: int) -> NDArray[np.void]:
    """A view whose item `i` is the `size` bytes from byte `i`. Index it; never copy it whole."""
    return np.ndarray((extent - size + 1,), f"V{size}", buffer, strides=(1,))
