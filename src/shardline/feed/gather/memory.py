"""Vectorised `memcpy`: many spans of this process's memory, by address, in one compiled loop.

A shuffled batch draws on as many shards as it has rows, so a call per shard would soon be a call
per row. All mapped shards lie in one address space, though, and an array laid over that space
reaches them with one index. Only the spans asked for are touched, never the gaps between shards.

The caller vouches that each span lies inside a buffer that it keeps alive. No variable holds such
an array, because a debugger that printed it would crash.
"""

from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import DTypeLike, NDArray

from shardline.feed.order.schedule import Indices

Spans = tuple[Indices | int, Indices | int]  # addresses, and sizes in bytes

ALIGNMENT = 8
_LOWEST, _EXTENT = ALIGNMENT, 1 << 57  # no buffer may begin at 0


def read(buffers: Indices, index: Indices, dtype: DTypeLike) -> NDArray[Any]:
    """Value `index` of each of the `buffers`, which are given by address and must be aligned."""
    size = np.dtype(dtype).itemsize
    return np.frombuffer(_space(), dtype)[(buffers - _LOWEST) // size + index]


def joined(rows: int, *spans: Spans) -> NDArray[np.uint8]:
    """A new array of bytes: for one row after another, its span from each of `spans`.

    To Arrow, every second pair of `bounds` is a binary value, and `take` looks at no others. It
    copies without the interpreter's lock, into memory that its pool reuses once no batch views it.
    """
    import pyarrow.compute as pc  # slow to import, and a plan gathers nothing

    bounds = np.empty(2 * rows * len(spans) + 2, np.int64)
    pairs = bounds[1:-1].reshape(rows, len(spans), 2)
    for place, (addresses, sizes) in enumerate(spans):
        starts = np.subtract(addresses, _LOWEST, out=pairs[:, place, 0])
        np.add(starts, sizes, out=pairs[:, place, 1])
    size, values = int((pairs[..., 1] - pairs[..., 0]).sum()), len(bounds) - 1
    # `take` reserves room by the mean size of a value, which it works out from these two.
    bounds[0], bounds[-1] = 0, (size + 1) * values // max(1, values // 2) + 1
    wanted = np.arange(1, values, 2)
    taken = pc.call_function(
        "take",
        [
            pa.Array.from_buffers(
                pa.large_binary(), values, [None, pa.py_buffer(bounds), _space()]
            ),
            pa.Array.from_buffers(pa.int64(), len(wanted), [None, pa.py_buffer(wanted)]),
        ],
        pc.TakeOptions(boundscheck=False),
    )
    return np.frombuffer(taken.buffers()[2], np.uint8, size)


def _space() -> pa.Buffer:
    return pa.foreign_buffer(_LOWEST, _EXTENT)
