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
    if column.opaque:
        places = zip(rows.shard_of.tolist(), rows.within_array[column.name].tolist(), strict=True)
        return [rows.arrays[shard][column.name].array[row].as_py() for shard, row in places]
    if not column.ragged:
        return values.single_items(rows, column)
    starts, lengths = values.list_spans(rows, column)
    items = values.items(rows, column, starts, lengths)
    return [items[start:end] for start, end in pairwise([0, *np.cumsum(lengths).tolist()])]


def _padded(
    rows: Located, column: Column, batch_size: int, multiple: int, masks: bool
) -> dict[str, list[NDArray[Any]]]:
    """The batches of a list column, each as wide as its longest row, and those of its mask."""
    starts, lengths = values.list_spans(rows, column)
    longest = np.maximum.reduceat(lengths, np.arange(0, len(lengths), batch_size))
    widths = [-(-length // multiple) * multiple for length in longest.tolist()]
    slots = np.repeat(widths, batch_size)[: len(lengths)]
    flat = {column.name: values.items(rows, column, starts, lengths, slots)}
    if masks:
        flat[column.mask.name] = values.mask(lengths, slots)
    return {name: _carve(items, len(lengths), batch_size, widths) for name, items in flat.items()}


def _carve(
    items: NDArray[Any], rows: int, batch_size: int, widths: list[int]
) -> list[NDArray[Any]]:
    """`items`, cut into one array of height × width of them for each batch."""
    batches, start, shape = [], 0, items.shape[1:]
    for first, width in zip(range(0, rows, batch_size), widths, strict=True):
        height = min(batch_size, rows - first)
        batches.append(
            items[start : (start := start + height * width)].reshape(height, width, *shape)
        )
    return batches
