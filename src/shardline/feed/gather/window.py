"""Copies a window's rows out of the shards, so that no mapped page outlives its use.

The system maps far more of a file than the few rows touched. Left mapped, the shards would soon
all count against this process, however small the window.
"""

import threading
from collections.abc import Sequence
from concurrent.futures import CancelledError
from dataclasses import replace
from itertools import pairwise

import numpy as np
import pyarrow as pa

from shardline.feed.gather.columns import Column
from shardline.feed.gather.locator import Locator
from shardline.feed.gather.shards import Picked, Shards, check_spans, load_columns, offsets_of
from shardline.feed.order.schedule import Indices
from shardline.formats.schema import is_bytes, is_list, is_text

_LONG_RUN = 2048  # bytes from which a slice is quicker than `take`, which moves value by value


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
    loaded = load_columns(shards, index, columns)
    return [_copy(column, loaded[column.name], rows) for column in columns]


def _copy(column: Column, picked: Picked, wanted: Indices) -> pa.Array:
    array, kind = picked.array, picked.array.type
    rows = wanted if picked.rows is None else picked.rows[wanted].astype(np.int64)
    if is_list(kind) or is_text(kind) or is_bytes(kind):
        check_spans(column, offsets_of(array), rows)
    breaks = (rows[1:] - rows[:-1] != 1).nonzero()[0] + 1
    run_bytes = array.get_total_buffer_size() / len(array) * len(rows) / (len(breaks) + 1)
    if run_bytes < _LONG_RUN and _is_flat(kind):
        return array.take(rows)
    runs = pairwise([0, *breaks.tolist(), len(rows)])
    firsts = rows.tolist()
    return pa.concat_arrays([array.slice(firsts[start], end - start) for start, end in runs])


def _is_flat(kind: pa.DataType) -> bool:
    """Arrow's `take` reads the wrong values from a slice of nested fixed-size lists."""
    kind = getattr(kind, "storage_type", kind)
    item = kind.value_type if is_list(kind) or pa.types.is_fixed_size_list(kind) else kind
    return item.num_fields == 0 and not isinstance(item, pa.BaseExtensionType)
