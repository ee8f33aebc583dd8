"""Located rows become padded batches, a block of many batches at a time.

Each column of a block is one new flat array, and its batches are views of that. The number of
NumPy calls that fill it depends on neither the rows nor the shards.
"""

from collections.abc import Sequence
from itertools import pairwise
from typing import Any

import numpy as np
from numpy.typing import NDArray

from shardline.feed.gather import values
from shardline.feed.gather.columns import Batch, Column
from shardline.feed.gather.locator import Located
from shardline.feed.order.schedule import Indices


def gather(
    rows: Located,
    columns: Sequence[Column],
    batch_size: int,
    pad_to_multiple: int | None,
    masks: bool,
) -> list[Batch]:
    """`rows` in batches of `batch_size`, of which the last may be short. No two share a value.

    With `pad_to_multiple` None nothing is padded, and a list column is a list of arrays.
    """
    arrays: dict[str, list[Any]] = {}
    for column in columns:
        if column.ragged and pad_to_multiple is not None:
            arrays |= _padded(rows, column, batch_size, pad_to_multiple, masks)
        else:
            arrays[column.name] = split(_unpadded(rows, column), batch_size)
    return [dict(zip(arrays, batch, strict=True)) for batch in zip(*arrays.values(), strict=True)]


def split(rows: NDArray[Any] | list[Any], batch_size: int) -> list[Any]:
    return [rows[first : first + batch_size] for first in range(0, len(rows), batch_size)]


def _unpadded(rows: Located, column: Column) -> NDArray[Any] | list[Any]:
    index = rows.within_array[column.name]
    if column.opaque:
        places = zip(rows.shard_of.tolist(), index.tolist(), strict=True)
        return [rows.arrays[shard][column.name].array[row].as_py() for shard, row in places]
    if not column.ragged:
        ones = np.ones_like(index)
        return values.items(rows, column, index, ones, ones)
    starts, lengths = values.list_spans(rows, column)
    items = values.items(rows, column, starts, lengths, lengths)
    return [items[start:end] for start, end in pairwise([0, *np.cumsum(lengths).tolist()])]


def _padded(
    rows: Located, column: Column, batch_size: int, multiple: int, masks: bool
) -> dict[str, list[NDArray[Any]]]:
    """The batches of a list column, each as wide as its longest row, and those of its mask."""
    starts, lengths = values.list_spans(rows, column)
    firsts = np.arange(0, len(lengths), batch_size)
    heights = np.diff(firsts, append=len(lengths))
    widths = -(-np.maximum.reduceat(lengths, firsts) // multiple) * multiple
    slots = np.repeat(widths, heights)
    flat = {column.name: values.items(rows, column, starts, lengths, slots)}
    if masks:
        flat[column.mask.name] = values.mask(lengths, slots)
    return {name: _carve(items, heights, widths) for name, items in flat.items()}


def _carve(items: NDArray[Any], heights: Indices, widths: Indices) -> list[NDArray[Any]]:
    """`items`, cut into one array of height × width of them for each batch."""
    shape = items.shape[1:]
    batches = np.column_stack([np.cumsum(heights * widths), heights, widths]).tolist()
    return [items[end - h * w : end].reshape(h, w, *shape) for end, h, w in batches]
