"""Where a dataset's rows lie in memory."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from shardline.errors import DataError
from shardline.feed.gather.columns import MEND_NULLS, Column
from shardline.feed.gather.shards import Shards, load_arrays
from shardline.feed.order.schedule import Indices

MAX_MAPPED = 16_384  # a quarter of the memory maps that Linux allows a process


class Buffers(NamedTuple):
    """Where a column's Arrow buffers lie: an integer each for one shard, or arrays by shard.

    An address is 0 where the column has no such buffer.
    """

    list_offsets: Any
    list_offset_size: Any  # 4 or 8 bytes
    scalars: Any  # how many there are
    first_scalar: Any  # its index in the three buffers below
    validity: Any
    string_offsets: Any
    data: Any
    data_size: Any


@dataclass(frozen=True)
class Located:
    """Rows of a dataset. The addresses in `buffers` hold for as long as this object lives."""

    shard_of: Indices
    within_shard: Indices
    buffers: Mapping[str, Buffers]  # by column
    arrays: Mapping[int, Mapping[str, pa.Array]]  # by shard and column


class Locator:
    """Finds rows in memory, mapping each shard on first use. Threads may share one."""

    def __init__(self, shards: Shards, columns: Sequence[Column]) -> None:
        self._shards = shards
        self._columns = columns
        self._starts = np.cumsum([0, *shards.rows])
        self._mapped = _Mapped(shards, columns)

    def unmapped(self) -> "Locator":
        """A locator of the same columns, whose mappings last only as long as it does."""
        return Locator(self._shards, self._columns)

    def locate(self, rows: Indices) -> Located:
        shard_of = self._shard_of(rows)
        mapped = self._map(shard_of)
        return Located(shard_of, rows - self._starts[shard_of], mapped.buffers, mapped.arrays)

    def row_bytes(self, rows: Indices) -> float:
        """The size of a row, estimated from the shards that hold `rows`."""
        shard_of = self._shard_of(rows)
        sizes = sum(b.data_size[shard_of] for b in self._map(shard_of).buffers.values())
        return float(np.mean(sizes / (self._starts[shard_of + 1] - self._starts[shard_of])))

    def _shard_of(self, rows: Indices) -> Indices:
        return np.searchsorted(self._starts, rows, side="right") - 1

    def _map(self, shard_of: Indices) -> "_Mapped":
        mapped = self._mapped
        missing = np.unique(shard_of[~mapped.present[shard_of]])
        if len(missing) and len(mapped.arrays) + len(missing) > MAX_MAPPED:
            # Start afresh and evict nothing: another thread may be reading from the old maps.
            mapped = self._mapped = _Mapped(self._shards, self._columns)
            missing = np.unique(shard_of)
        for index in missing.tolist():
            mapped.add(index)
        return mapped


class _Mapped:
    """Mapped shards and their addresses. It only grows, so an address never goes stale."""

    def __init__(self, shards: Shards, columns: Sequence[Column]) -> None:
        self._shards = shards
        self._columns = columns
        shape = (len(Buffers._fields), len(shards.rows))
        self.buffers = {column.name: Buffers(*np.zeros(shape, np.int64)) for column in columns}
        self.present = np.zeros(len(shards.rows), bool)
        self.arrays: dict[int, dict[str, pa.Array]] = {}

    def add(self, index: int) -> None:
        names = [column.name for column in self._columns]
        loaded = dict(zip(names, load_arrays(self._shards, index, self._columns), strict=True))
        # Threads that race to one shard all adopt the first one's arrays.
        arrays = self.arrays.setdefault(index, loaded)
        for column in self._columns:
            found = _buffers_of(column, arrays[column.name], index)
            for by_shard, value in zip(self.buffers[column.name], found, strict=True):
                by_shard[index] = value
        self.present[index] = True


def _buffers_of(column: Column, array: pa.Array, index: int) -> Buffers:
    def refuse_nulls(level: pa.Array) -> None:
        if level.null_count:
            raise DataError(
                f"column {column.name!r} has nulls in shard {index}, and a batch cannot hold them. "
                + MEND_NULLS
            )

    if column.opaque:  # never read by address
        return Buffers(0, 0, 0, 0, 0, 0, 0, data_size=array.nbytes)
    list_offsets = list_offset_size = 0
    if column.ragged:
        refuse_nulls(array)
        list_offset_size = 8 if pa.types.is_large_list(array.type) else 4
        list_offsets = array.buffers()[1].address + array.offset * list_offset_size
        array = array.values
    while array.type != column.scalar:
        refuse_nulls(array)
        array = array.storage if isinstance(array, pa.ExtensionArray) else array.flatten()
    if not column.holds_strings:
        refuse_nulls(array)

    validity, *_, data = buffers = array.buffers()
    return Buffers(
        list_offsets,
        list_offset_size,
        scalars=len(array),
        first_scalar=array.offset,
        validity=validity.address if array.null_count else 0,
        string_offsets=buffers[1].address if column.holds_strings and buffers[1] else 0,
        data=data.address if data else 0,
        data_size=data.size if data else 0,
    )
