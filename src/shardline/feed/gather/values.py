"""Reads a column's values for located rows, straight from Arrow's buffers to their places."""

from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from shardline.feed.gather import memory
from shardline.feed.gather.columns import Column
from shardline.feed.gather.locator import Buffers, Located
from shardline.feed.gather.shards import check_spans
from shardline.feed.order.schedule import Indices
from shardline.formats.schema import is_text


def list_spans(rows: Located, column: Column) -> tuple[Indices, Indices]:
    """The first item of each row's list, and its number of items."""
    buffers, shards, size = rows.buffers[column.name], rows.shard_of, column.item_size
    offset_size = int(buffers.list_offset_size[shards[0]])
    index = rows.within_array[column.name]
    starts, lengths = _spans(buffers.list_offsets[shards], offset_size, index)
    check_spans(column, starts * size, lengths * size, buffers.scalars[shards])
    return starts, lengths


def row_lengths(rows: Located, column: Column) -> Indices:
    """The items in each list, or the bytes in each text."""
    if column.ragged:
        return list_spans(rows, column)[1]
    buffers, shards = rows.buffers[column.name], rows.shard_of
    index = rows.within_array[column.name] + buffers.first_scalar[shards]
    return _string_spans(column, buffers, shards, index)[1]


def items(
    rows: Located, column: Column, starts: Indices, counts: Indices, slots: Indices
) -> NDArray[Any]:
    """For each row, its `counts` items from `starts`, padded to `slots`; rows end to end."""
    buffers, shards, size = rows.buffers[column.name], rows.shard_of, column.item_size
    firsts = starts * size + buffers.first_scalar[shards]
    read = _in_runs if column.dtype.kind in "iuf" else _one_by_one
    scalars = read(column, buffers, shards, firsts, counts * size, slots * size)
    return scalars.reshape(int(slots.sum()), *column.shape)


def mask(counts: Indices, slots: Indices) -> NDArray[np.bool_]:
    """For each row, `counts` times True and then False up to `slots`; rows end to end."""
    runs = np.column_stack([counts, slots - counts]).ravel()
    return np.repeat(np.tile([True, False], len(counts)), runs)


def _in_runs(
    column: Column,
    buffers: Buffers,
    shards: Indices,
    firsts: Indices,
    counts: Indices,
    slots: Indices,
) -> NDArray[Any]:
    """Numbers, of which each row has one run of bytes."""
    addresses = buffers.data[shards] + firsts * column.dtype.itemsize
    if counts.min() == slots.max():
        return memory.read(addresses, column.dtype, int(counts[0]))
    out = np.full(slots.sum(), column.pad_value, column.dtype)
    memory.copy(out, np.cumsum(slots) - slots, addresses, counts)
    return out


def _one_by_one(
    column: Column,
    buffers: Buffers,
    shards: Indices,
    firsts: Indices,
    counts: Indices,
    slots: Indices,
) -> NDArray[Any]:
    """Bits and strings, which are not whole runs of bytes."""
    index = np.arange(counts.sum()) + np.repeat(firsts - (np.cumsum(counts) - counts), counts)
    shards = np.repeat(shards, counts)
    out = np.empty(slots.sum(), column.dtype)
    out.fill(column.pad_value)
    out[mask(counts, slots)] = (
        _strings(column, buffers, shards, index)
        if column.holds_strings
        else _bits(buffers.data[shards], index)
    )
    return out


def _strings(column: Column, buffers: Buffers, shards: Indices, index: Indices) -> NDArray[Any]:
    starts, sizes = _string_spans(column, buffers, shards, index)
    check_spans(column, starts, sizes, buffers.data_size[shards])
    offsets = np.append(0, np.cumsum(sizes))
    data = np.empty(offsets[-1], np.uint8)
    memory.copy(data, offsets[:-1], buffers.data[shards] + starts, sizes)

    validity = buffers.validity[shards]
    valid = validity == 0
    valid[~valid] = _bits(validity[~valid], index[~valid])
    parts = [pa.py_buffer(part) for part in (np.packbits(valid, bitorder="little"), offsets, data)]
    kind = pa.large_string() if is_text(column.scalar) else pa.large_binary()
    return pa.Array.from_buffers(kind, len(index), parts).to_numpy(zero_copy_only=False)


def _string_spans(
    column: Column, buffers: Buffers, shards: Indices, index: Indices
) -> tuple[Indices, Indices]:
    large = column.scalar in (pa.large_string(), pa.large_binary())
    return _spans(buffers.string_offsets[shards], 8 if large else 4, index)


def _bits(addresses: Indices, index: Indices) -> NDArray[np.bool_]:
    return (memory.read(addresses + (index >> 3), np.uint8) >> (index & 7)) & 1 == 1


def _spans(offsets: Indices, offset_size: int, index: Indices) -> tuple[Indices, Indices]:
    """The start and length of entry `index` in each Arrow offsets buffer."""
    pairs = memory.read(offsets + index * offset_size, f"i{offset_size}", 2).astype(np.int64)
    return pairs[::2], pairs[1::2] - pairs[::2]
