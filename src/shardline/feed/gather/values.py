"""Reads a column's values for located rows, straight from Arrow's buffers to their places."""

from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from shardline.feed.gather import memory
from shardline.feed.gather.columns import Column, offset_size
from shardline.feed.gather.locator import Buffers, Located
from shardline.feed.order.schedule import Indices
from shardline.formats.schema import is_text

_BOTH_ENDS = np.array([[0], [1]])


def list_spans(rows: Located, column: Column) -> tuple[Indices, Indices]:
    """The first item of each row's list, and its number of items."""
    offsets = rows.buffers[column.name].list_offsets[rows.shard_of]
    return _spans(offsets, column.list_offset_size, rows.within_array[column.name])


def row_lengths(rows: Located, column: Column) -> Indices:
    """The items in each list, or the bytes in each text."""
    if column.ragged:
        return list_spans(rows, column)[1]
    offsets = rows.buffers[column.name].string_offsets[rows.shard_of]
    return _spans(offsets, offset_size(column.scalar), rows.within_array[column.name])[1]


def single_items(rows: Located, column: Column) -> NDArray[Any]:
    """Each row's one item, in a column that is not ragged."""
    index = rows.within_array[column.name]
    if column.holds_numbers and not column.shape:
        return memory.read(rows.buffers[column.name].data[rows.shard_of], index, column.dtype)
    return items(rows, column, index, np.ones_like(index))


def items(
    rows: Located, column: Column, starts: Indices, counts: Indices, slots: Indices | None = None
) -> NDArray[Any]:
    """For each row, its `counts` items from `starts`, padded to any `slots`; rows end to end."""
    read = _in_runs if column.holds_numbers else _one_by_one
    total = (counts if slots is None else slots).sum()
    return read(rows, column, starts, counts, slots).reshape(total, *column.shape)


def mask(counts: Indices, slots: Indices) -> NDArray[np.bool_]:
    """For each row, `counts` times True and then False up to `slots`; rows end to end."""
    longest = slots.max()
    flags = np.arange(2 * longest) < longest
    return memory.joined(len(counts), (flags.ctypes.data + longest - counts, slots)).view(bool)


def _in_runs(
    rows: Located, column: Column, starts: Indices, counts: Indices, slots: Indices | None
) -> NDArray[Any]:
    """Numbers, of which each row has one run of bytes."""
    addresses = rows.buffers[column.name].data[rows.shard_of] + starts * column.item_bytes
    spans: list[memory.Spans] = [(addresses, counts * column.item_bytes)]
    if slots is not None and (most := (gaps := slots - counts).max()):
        padding = np.full(most * column.item_size, column.pad_value, column.dtype)
        spans.append((padding.ctypes.data, gaps * column.item_bytes))
    return memory.joined(len(starts), *spans).view(column.dtype)


def _one_by_one(
    rows: Located, column: Column, starts: Indices, counts: Indices, slots: Indices | None
) -> NDArray[Any]:
    """Bits and strings, which are not whole runs of bytes."""
    buffers, size = rows.buffers[column.name], column.item_size
    counts = counts * size
    shards = np.repeat(rows.shard_of, counts)
    index = np.arange(len(shards)) + np.repeat(starts * size - (np.cumsum(counts) - counts), counts)
    if column.holds_strings:
        scalars = _strings(column, buffers, shards, index)
    else:
        scalars = _bits(buffers.data[shards], buffers.first_bit[shards] + index)
    if slots is None:
        return scalars
    out = np.empty(slots.sum() * size, column.dtype)
    out.fill(column.pad_value)
    out[mask(counts, slots * size)] = scalars
    return out


def _strings(column: Column, buffers: Buffers, shards: Indices, index: Indices) -> NDArray[Any]:
    starts, sizes = _spans(buffers.string_offsets[shards], offset_size(column.scalar), index)
    offsets = np.append(0, np.cumsum(sizes))
    data = memory.joined(len(index), (buffers.data[shards] + starts, sizes))

    validity = buffers.validity[shards]
    valid = validity == 0
    valid[~valid] = _bits(validity[~valid], (buffers.first_bit[shards] + index)[~valid])
    parts = [pa.py_buffer(part) for part in (np.packbits(valid, bitorder="little"), offsets, data)]
    kind = pa.large_string() if is_text(column.scalar) else pa.large_binary()
    return pa.Array.from_buffers(kind, len(index), parts).to_numpy(zero_copy_only=False)


def _bits(addresses: Indices, index: Indices) -> NDArray[np.bool_]:
    return (memory.read(addresses, index >> 3, np.uint8) >> (index & 7)) & 1 == 1


def _spans(offsets: Indices, size: int, index: Indices) -> tuple[Indices, Indices]:
    """The start and length of entry `index` in each Arrow offsets buffer."""
    starts, ends = memory.read(offsets, index + _BOTH_ENDS, f"i{size}").astype(np.int64, copy=False)
    return starts, ends - starts
