"""How rows of different shards meet: by hash, a partition at a time.

Each shard has a summary: entries of a hash and a row, sorted by hash. A partition is a range of
hashes, and so one slice of every summary. No task holds more than one partition.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from shardline.store import Blob, Record, Store
from shardline.tables.reading import RowNumbers, read_blob
from shardline.tables.writer import add_table

PARTITION_ENTRIES = 1 << 21
ENTRIES = "entries"
_SIEVE = 1 << 20


class Entries(NamedTuple):
    """In the order of `hash`, then `row`. `check` is a second hash, for keys that need one."""

    hash: NDArray[np.uint64]
    row: RowNumbers
    check: NDArray[np.uint64] | None = None

    @classmethod
    def read(cls, store: Store, blob: Blob) -> "Entries":
        table = read_blob(store, blob)
        return cls(*(column.to_numpy() for column in table.columns))

    def at(self, places: slice | NDArray[np.int64]) -> "Entries":
        check = None if self.check is None else self.check[places]
        return Entries(self.hash[places], self.row[places], check)

    def sorted(self) -> "Entries":
        return self.at(np.argsort(self.hash, kind="stable"))

    def record(self, store: Store, **others: Blob) -> Record:
        columns = {name: values for name, values in self._asdict().items() if values is not None}
        blob = add_table(store, pa.table(columns))
        return Record(files={ENTRIES: blob, **others}, facts={ENTRIES: len(self.hash)})


@dataclass(frozen=True)
class Exchange:
    """The summaries of a split's shards, and how many rows each shard has.

    Rows are numbered through the whole split.
    """

    summaries: Sequence[Blob]
    rows: Sequence[int]
    entries: int

    @property
    def partitions(self) -> int:
        return partitions_for(self.entries)

    @cached_property
    def starts(self) -> RowNumbers:
        return np.cumsum([0, *self.rows])

    def slices(self, store: Store, partition: int) -> Iterator[Entries]:
        """Each shard's entries in a partition, with rows numbered within the shard."""
        return (self._slice(store, blob, partition) for blob in self.summaries)

    def partition(self, store: Store, partition: int, since: int = 0) -> Entries:
        """It may leave out a hash, with all its entries, if only shards before `since` have it."""
        slices = [self._slice(store, blob, partition) for blob in self.summaries[since:]]
        if since:
            sieve = np.zeros(_SIEVE, bool)
            for own in slices:
                sieve[_meshes(own.hash)] = True
            slices[:0] = (self._slice(store, b, partition, sieve) for b in self.summaries[:since])
        rows = [own.row + start for own, start in zip(slices, self.starts, strict=False)]
        checks = [own.check for own in slices if own.check is not None]
        hashes = np.concatenate([own.hash for own in slices])
        return Entries(
            hashes, np.concatenate(rows), np.concatenate(checks) if checks else None
        ).sorted()

    def _slice(
        self, store: Store, blob: Blob, partition: int, sieve: NDArray[np.bool_] | None = None
    ) -> Entries:
        """A copy, which lets go of the mapping."""
        entries = Entries.read(store, blob)
        start, stop = bounds(entries.hash, self.partitions, partition, partition + 1)
        if sieve is None:
            return entries.at(np.arange(start, stop))
        return entries.at(start + np.flatnonzero(sieve.take(_meshes(entries.hash[start:stop]))))


def _meshes(hashes: NDArray[np.uint64]) -> NDArray[np.int64]:
    return hashes.view(np.int64) & (_SIEVE - 1)


def partitions_for(entries: int) -> int:
    """A power of two, so that it seldom changes as data is added."""
    return 1 << (max(entries - 1, 0) // PARTITION_ENTRIES).bit_length()


@dataclass(frozen=True)
class Index:
    """An exchange's partitions, stored for other shards to look their rows up in."""

    partitions: Sequence[Blob]

    def find(
        self, store: Store, hashes: NDArray[np.uint64]
    ) -> Iterator[tuple[Entries, RowNumbers, RowNumbers, RowNumbers]]:
        """For each partition: its entries, which of `hashes` it has, and from where to where."""
        order = np.argsort(hashes)
        ordered = hashes[order]
        for number, blob in enumerate(self.partitions):
            start, stop = bounds(ordered, len(self.partitions), number, number + 1)
            if start < stop and len((entries := Entries.read(store, blob)).hash):
                found, firsts = search(entries.hash, ordered[start:stop])
                ends = np.searchsorted(entries.hash, ordered[start + found], side="right")
                yield entries, order[start + found], firsts, ends


def search(
    ordered: NDArray[np.uint64], wanted: NDArray[np.uint64]
) -> tuple[RowNumbers, RowNumbers]:
    """Which of the `wanted` are among sorted hashes, and where each first stands."""
    places = np.searchsorted(ordered, wanted)
    found = np.flatnonzero(places < len(ordered))
    found = found[ordered[places[found]] == wanted[found]]
    return found, places[found]


def bounds(hashes: NDArray[np.uint64], partitions: int, *numbers: int) -> list[int]:
    """Where these partitions begin among sorted hashes."""
    firsts = ((number << 64) // partitions for number in numbers)
    return [
        len(hashes) if first >> 64 else int(np.searchsorted(hashes, np.uint64(first)))
        for first in firsts
    ]
