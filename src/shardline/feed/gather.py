"""Located rows become padded batches, a block of many batches at a time.

Each column of a block is one new flat array, and values go straight from the shards to their
padded places in it. The number of NumPy calls depends on neither the rows nor the shards.
"""

from collections.abc import Sequence
from itertools import pairwise
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from shardline.errors import StoreError
from shardline.feed import memory
from shardline.feed.columns import Batch, Column
from shardline.feed.order import Indices
from shardline.feed.shards import Buffers, Located
from shardline.formats.schema import is_text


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
    index = rows.within_shard
    firsts = np.arange(0, len(index), batch_size)
    heights = np.diff(firsts, append=len(index))
    arrays: dict[str, list[Any]] = {}
    for column in columns:
        buffers, size = rows.buffers[column.name], column.item_size
        if column.opaque:
            arrays[column.name] = split(_python_values(rows, column), batch_size)
            continue
        if not column.ragged:
            slots = np.full(len(index), size)
            flat = _scalars(column, buffers, index * size, slots, slots)
            arrays[column.name] = split(flat.reshape(len(index), *column.shape), batch_size)
            continue
        starts, lengths = _spans(buffers.list_offsets, int(buffers.list_offset_size[0]), index)
        check_spans(column, starts * size, lengths * size, buffers.scalars)
        if pad_to_multiple is None:
            flat = _scalars(column, buffers, starts * size, lengths * size, lengths * size)
            items, ends = flat.reshape(int(lengths.sum()), *column.shape), np.cumsum(lengths)
            lists = [items[start:end] for start, end in pairwise([0, *ends.tolist()])]
            arrays[column.name] = split(lists, batch_size)
            continue
        widths = -(-np.maximum.reduceat(lengths, firsts) // pad_to_multiple) * pad_to_multiple
        slots = np.repeat(widths, heights)
        flat = _scalars(column, buffers, starts * size, lengths * size, slots * size)
        arrays[column.name] = _carve(flat, heights, widths, column.shape)
        if masks:
            arrays[column.mask.name] = _carve(_mask(lengths, slots), heights, widths, ())
    return [dict(zip(arrays, batch, strict=True)) for batch in zip(*arrays.values(), strict=True)]


def row_lengths(rows: Located, column: Column) -> Indices:
    """The items in each list, or the bytes in each text."""
    buffers = rows.buffers[column.name]
    if column.ragged:
        return _spans(buffers.list_offsets, int(buffers.list_offset_size[0]), rows.within_shard)[1]
    return _string_spans(column, buffers, rows.within_shard + buffers.first_scalar)[1]


def split(rows: NDArray[Any] | list[Any], batch_size: int) -> list[Any]:
    return [rows[first : first + batch_size] for first in range(0, len(rows), batch_size)]


def _python_values(rows: Located, column: Column) -> list[Any]:
    places = zip(rows.shard_of.tolist(), rows.within_shard.tolist(), strict=True)
    return [rows.arrays[shard][column.name][index].as_py() for shard, index in places]


def _carve(
    flat: NDArray[Any], heights: Indices, widths: Indices, item: tuple[int, ...]
) -> list[NDArray[Any]]:
    """`flat`, cut into one array of (height, width, *item) for each batch."""
    sizes = heights * widths
    items = flat.reshape(int(sizes.sum()), *item)
    batches = np.column_stack([np.cumsum(sizes), heights, widths]).tolist()
    return [items[end - h * w : end].reshape(h, w, *item) for end, h, w in batches]


def _scalars(
    column: Column, buffers: Buffers, starts: Indices, counts: Indices, slots: Indices
) -> NDArray[Any]:
    """For each row, its `counts` scalars from `starts`, padded to `slots`; rows end to end."""
    starts, dtype = starts + buffers.first_scalar, column.dtype
    if dtype.kind in "iuf":
        addresses = buffers.data + starts * dtype.itemsize
        if counts.min() == slots.max():
            return memory.read(addresses, dtype, int(counts[0]))
        out = np.full(slots.sum(), column.pad_value, dtype)
        memory.copy(out, np.cumsum(slots) - slots, addresses, counts)
        return out

    # Bits and strings are not whole runs of bytes, so each scalar is looked up by itself.
    index = np.arange(counts.sum()) + np.repeat(starts - (np.cumsum(counts) - counts), counts)
    found: NDArray[Any]
    if column.holds_strings:
        found = _strings(column, Buffers(*(np.repeat(part, counts) for part in buffers)), index)
    else:
        found = _bits(np.repeat(buffers.data, counts), index)
    out = np.empty(slots.sum(), dtype)
    out.fill(column.pad_value)
    out[_mask(counts, slots)] = found
    return out


def _strings(column: Column, buffers: Buffers, index: Indices) -> NDArray[np.object_]:
    starts, sizes = _string_spans(column, buffers, index)
    check_spans(column, starts, sizes, buffers.data_size)
    offsets = np.append(0, np.cumsum(sizes))
    data = np.empty(offsets[-1], np.uint8)
    memory.copy(data, offsets[:-1], buffers.data + starts, sizes)

    valid = buffers.validity == 0
    valid[~valid] = _bits(buffers.validity[~valid], index[~valid])
    parts = [pa.py_buffer(part) for part in (np.packbits(valid, bitorder="little"), offsets, data)]
    kind = pa.large_string() if is_text(column.scalar) else pa.large_binary()
    return pa.Array.from_buffers(kind, len(index), parts).to_numpy(zero_copy_only=False)


def _string_spans(column: Column, buffers: Buffers, index: Indices) -> tuple[Indices, Indices]:
    large = column.scalar in (pa.large_string(), pa.large_binary())
    return _spans(buffers.string_offsets, 8 if large else 4, index)


def _bits(addresses: Indices, index: Indices) -> NDArray[np.bool_]:
    return (memory.read(addresses + (index >> 3), np.uint8) >> (index & 7)) & 1 == 1


def _spans(offsets: Indices, offset_size: int, index: Indices) -> tuple[Indices, Indices]:
    """The start and length of entry `index` in each Arrow offsets buffer."""
    pairs = memory.read(offsets + index * offset_size, f"i{offset_size}", 2).astype(np.int64)
    return pairs[::2], pairs[1::2] - pairs[::2]


def check_spans(column: Column, starts: Indices, counts: Indices, limits: Indices) -> None:
    """Offsets come from a file, and must not lead `memory` outside of their buffer."""
    if ((starts < 0) | (counts < 0) | (counts > limits - starts)).any():
        raise StoreError(f"a shard is damaged in column {column.name!r}. Build the data again.")


def _mask(counts: Indices, slots: Indices) -> NDArray[np.bool_]:
    """For each row, `counts` times True and then False up to `slots`; rows end to end."""
    runs = np.column_stack([counts, slots - counts]).ravel()
    return np.repeat(np.tile([True, False], len(counts)), runs)
