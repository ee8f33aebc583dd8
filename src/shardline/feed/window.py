"""Copies a window's rows out of the shards, so that no mapped page outlives its use.

The system maps far more of a file than the few rows touched. Left mapped, the shards would soon
all count against this process, however small the window.
"""

import threading
from collections.abc import Sequence
from concurrent.futures import CancelledError
from dataclasses import replace

import numpy as np
import pyarrow as pa

from shardline.feed.columns import Column
from shardline.feed.gather import check_spans
from shardline.feed.order import Indices
from shardline.feed.shards import Locator, Shards, load_arrays
from shardline.formats.schema import is_bytes, is_list, is_text

_LARGE = (pa.types.is_large_list, pa.types.is_large_string, pa.types.is_large_binary)


def copy_rows(
    shards: Shards, columns: Sequence[Column], rows: Indices, cancelled: threading.Event
) -> tuple[Locator, Indices]:
    """A locator over a copy of `rows`, and their numbers in it.

    They are read in storage order, with one shard mapped at a time.
    """
    stored, renumbered = np.unique(rows, return_inverse=True)
    starts = np.cumsum([0, *shards.rows])
    cuts = np.searchsorted(stored, starts)
    schema = pa.schema([shards.schema.field(column.name) for column in columns])
    copies = {}
    for index in np.flatnonzero(np.diff(cuts)).tolist():
        if cancelled.is_set():
            raise CancelledError
        wanted = stored[cuts[index] : cuts[index + 1]] - starts[index]
        copies[index] = pa.table(_take(shards, index, columns, wanted), schema=schema)
    copy = replace(shards, schema=schema, rows=np.diff(cuts).tolist(), load=copies.__getitem__)
    return Locator(copy, columns), renumbered


def _take(shards: Shards, index: int, columns: Sequence[Column], rows: Indices) -> list[pa.Array]:
    arrays = load_arrays(shards, index, columns)
    for column, array in zip(columns, arrays, strict=True):
        kind = array.type
        if is_list(kind) or is_text(kind) or is_bytes(kind):
            width = 8 if any(is_large(kind) for is_large in _LARGE) else 4
            offsets = np.frombuffer(
                array.buffers()[1], f"i{width}", len(array) + 1, array.offset * width
            )
            check_spans(column, offsets[rows], offsets[rows + 1] - offsets[rows], offsets[-1])
    return [array.take(rows) for array in arrays]
