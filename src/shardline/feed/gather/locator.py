"""Where a dataset's rows lie in memory."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from shardline.errors import DataError
from shardline.feed.gather import memory
from shardline.feed.gather.columns import MEND_NULLS, Column
from shardline.feed.gather.shards import Picked, Shards, check_spans, load_columns, offsets_of
from shardline.feed.order.schedule import Indices
from shardline.formats.arrays import selectable

MAX_MAPPED = 16_384  # a quarter of the memory maps that Linux allows a process
_GUESSES = 4096  # at most so many evenly spaced rows have their shard noted


class Buffers(NamedTuple):
    """Where a column's Arrow buffers lie: an integer each for one shard, or arrays by shard.

    An address is 0 where the column has no such buffer.
    """

    rows: Any  # how many there are, selected or not
    selection: Any  # the numbers of the shard's rows among them, of 4 bytes each
    size: Any  # of the values, in bytes
    list_offsets: Any = 0
    string_offsets: Any = 0
    data: Any = 0
    validity: Any = 0
    first_bit: Any = 0  # the first scalar's place in `validity`, and in the `data` of booleans


@dataclass(frozen=True)
class Located:
    """Rows of a dataset. The addresses in `buffers` hold for as long as this object lives."""

    shard_of: Indices
    within_array: Mapping[str, Indices]  # by column
    buffers: Mapping[str, Buffers]  # by column
    arrays: Mapping[int, Mapping[str, Picked]]  # by shard and column


class Locator:
    """Finds rows in memory, mapping each shard on first use. Threads may share one."""

    def __init__(self, shards: Shards, columns: Sequence[Column]) -> None:
        self._shards = shards
        self._columns = columns
        self._starts = np.cumsum([0, *shards.rows])
        self._shift = (int(self._starts[-1]) // _GUESSES).bit_length()
        self._guesses = self._search(np.arange(0, self._starts[-1], 1 << self._shift))
        self._mapped = _Mapped(shards, columns)

    @property
    def has_room(self) -> bool:
        """For all shards at once, even if each column has a file of its own."""
        return len(self._shards.rows) * len(self._columns) <= MAX_MAPPED

    def unmapped(self) -> "Locator":
        """A locator of the same columns, whose mappings last only as long as it does."""
        return Locator(self._shards, self._columns)

    def locate(self, rows: Indices) -> Located:
        shard_of = self._shard_of(rows)
        mapped = self._map(shard_of)
        within_array = _selected(mapped.buffers, shard_of, rows - self._starts[shard_of])
        return Located(shard_of, within_array, mapped.buffers, mapped.arrays)

    def row_bytes(self, rows: Indices) -> float:
        """The size of a row, estimated from the shards that hold `rows`."""
        shard_of = self._shard_of(rows)
        buffers = self._map(shard_of).buffers.values()
        return float(np.mean(sum(b.size[shard_of] / b.rows[shard_of] for b in buffers)))

    def _shard_of(self, rows: Indices) -> Indices:
        """A search in random order is slow, so only the rows that a guess misses get one."""
        shard_of = self._guesses[rows >> self._shift]
        missed = np.flatnonzero(rows >= self._starts[1:][shard_of])
        shard_of[missed] = self._search(rows[missed])
        return shard_of

    def _search(self, rows: Indices) -> Indices:
        return np.searchsorted(self._starts, rows, side="right") - 1

    def _map(self, shard_of: Indices) -> "_Mapped":
        mapped = self._mapped
        if (present := mapped.present[shard_of]).all():
            return mapped
        missing = np.unique(shard_of[~present])
        if (len(mapped.arrays) + len(missing)) * mapped.parts > MAX_MAPPED:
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
        self.arrays: dict[int, dict[str, Picked]] = {}
        self.parts = 1  # the most files that one shard has mapped

    def add(self, index: int) -> None:
        # Threads that race to one shard all adopt the first one's arrays.
        arrays = self.arrays.setdefault(index, load_columns(self._shards, index, self._columns))
        self.parts = max(self.parts, len({picked.part for picked in arrays.values()}))
        for column in self._columns:
            _refuse_nulls(column, arrays[column.name], index)
            found = _buffers_of(column, arrays[column.name])
            for by_shard, value in zip(self.buffers[column.name], found, strict=True):
                by_shard[index] = value
        self.present[index] = True


def _selected(
    buffers: Mapping[str, Buffers], shard_of: Indices, within_shard: Indices
) -> dict[str, Indices]:
    """Each row's number in its column's array. Columns under the same selections share them."""
    found = {}
    known: dict[bytes, Indices] = {}
    for name, own in buffers.items():
        if not own.selection.any():
            found[name] = within_shard
            continue
        if (key := own.selection.tobytes()) not in known:
            addresses = own.selection[shard_of]
            if addresses.all():
                known[key] = memory.read(addresses, within_shard, np.int32).astype(np.int64)
            else:
                known[key], some = within_shard.copy(), addresses != 0
                known[key][some] = memory.read(addresses[some], within_shard[some], np.int32)
        found[name] = known[key]
    return found


def _refuse_nulls(column: Column, picked: Picked, index: int) -> None:
    """Only the selected rows count. They are copied for a moment, if the array has any null."""

    def has_nulls(array: pa.Array) -> bool:
        *outer, scalars = _levels(column, array)
        levels = outer if column.holds_strings else [*outer, scalars]
        return any(level.null_count for level in levels)

    array, rows, _ = picked
    if column.opaque or not has_nulls(array):
        return
    if rows is None or has_nulls(selectable(array).take(rows)):
        raise DataError(
            f"column {column.name!r} has nulls in shard {index}, and a batch cannot hold them. "
            + MEND_NULLS
        )


def _levels(column: Column, array: pa.Array) -> list[pa.Array]:
    """The array and those within it, down to its scalars. A null keeps its place in each."""
    levels = [array, array.values] if column.ragged else [array]
    while (last := levels[-1]).type != column.scalar:
        if isinstance(last, pa.ExtensionArray):
            levels.append(last.storage)
        else:
            size = last.type.list_size
            levels.append(last.values.slice(last.offset * size, len(last) * size))
    return levels


def _buffers_of(column: Column, picked: Picked) -> Buffers:
    array, rows, _ = picked
    selection = 0 if rows is None else rows.ctypes.data
    if column.opaque:  # never read by address
        return Buffers(len(array), selection, array.nbytes)
    scalars = _levels(column, array)[-1]
    validity, *_, data = scalars.buffers()
    skipped = scalars.offset * column.dtype.itemsize if column.holds_numbers else 0
    return Buffers(
        len(array),
        selection,
        size=data.size if data else 0,
        list_offsets=_checked_offsets(column, array) if column.ragged else 0,
        string_offsets=_checked_offsets(column, scalars) if column.holds_strings else 0,
        data=data.address + skipped if data else 0,
        validity=validity.address if scalars.null_count else 0,
        first_bit=scalars.offset,
    )


def _checked_offsets(column: Column, array: pa.Array) -> int:
    """Their address. They are checked here once, and then followed without a look."""
    if not len(array):
        return 0
    check_spans(column, offsets := offsets_of(array), slice(None))
    return offsets.ctypes.data
