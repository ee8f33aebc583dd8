"""A shelf lists the results whose rows can stand for each other: those of one code and input types.

The driver lists it once for a step, and the step's tasks search what it found.
"""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from shardline.cluster.job import Site, Unit
from shardline.digests import digest_of
from shardline.errors import StoreError
from shardline.stages.base.work import Work
from shardline.stages.per_row.ledger import LEDGER, reuse
from shardline.stages.per_row.results import Results, grouped
from shardline.store import Blob, Record, Store
from shardline.store.layout import SHELF, SHELVES, shelf_folder, shelf_path
from shardline.tables.exchange import ENTRIES, Entries, Index
from shardline.tables.hashing import Hashes
from shardline.tables.reading import RowNumbers, read_blob
from shardline.tables.writer import add_table

FEW = 4  # as many shards, or results, are searched sooner than they are merged
INDEX_ROWS = 4 << 20
RECORDS_AT_ONCE = 64
HOLDERS = "holders"
"""The name under an index's `files` of the keys of the records that its entries number."""


@dataclass(frozen=True)
class Shelf:
    """Where to search, the newest first: in the records of `keys`, then in those of `indexes`."""

    name: str
    keys: tuple[str, ...] = ()
    indexes: tuple[Record, ...] = ()

    @classmethod
    def listed(cls, work: Work, name: str, searchers: int) -> "Shelf":
        """The shelf as it is now, for that many shards to search."""
        found = work.store.files.walk(shelf_folder(name))
        paths = sorted(filter(SHELVES.match, found), key=lambda path: (found[path].modified, path))
        keys = list(map(SHELVES.part, paths))
        if min(searchers, len(keys)) <= FEW:
            return cls(name, tuple(reversed(keys)))
        groups = _groups(_on(name, work.store.lookup(keys)))
        units = [
            Unit(digest_of(HOLDERS, [(key, blob.checksum) for key, blob in group]), group, size)
            for group in groups
            for size in [sum(blob.size for _, blob in group)]
        ]
        return cls(name, indexes=tuple(filter(None, work.prepare(MergeJob(), units)))[::-1])

    def add(self, store: Store, key: str) -> None:
        """List a record that is about to be committed."""
        store.files.write(shelf_path(self.name, key), b"")

    def fill(self, store: Store, hashes: Hashes, rows: RowNumbers, results: Results) -> None:
        """Give `results` all that the shelf has for these rows."""
        rows = rows[np.argsort(hashes[rows, 0])]  # a search for sorted hashes is much quicker
        for _, earlier in self._records(store, self.keys):
            reuse(store, earlier, hashes, rows, results)
            if not len(rows := rows[~results.has(rows)]):
                return
        for index in self.indexes:
            holders = _holders(store, index, hashes, rows)
            for key, earlier in self._records(store, list(holders)):
                reuse(store, earlier, hashes, holders[key], results)
            if not len(rows := rows[~results.has(rows)]):
                return

    def _records(self, store: Store, keys: Sequence[str]) -> Iterator[tuple[str, Record]]:
        for start in range(0, len(keys), RECORDS_AT_ONCE):
            yield from _on(self.name, store.records(keys[start : start + RECORDS_AT_ONCE])).items()


@dataclass(frozen=True)
class MergeJob:
    """An index of some ledgers: half of each hash, in order, with the newest record to hold it."""

    def __call__(self, ledgers: Sequence[tuple[str, Blob]], site: Site) -> Record:
        halves = {"": np.zeros(0, np.uint64)}
        for key, blob in reversed(ledgers):
            with suppress(StoreError):
                halves[key] = read_blob(site.store, blob)["high"].to_numpy().copy()
        high, first = np.unique(np.concatenate([*halves.values()]), return_index=True)
        holder = np.searchsorted(np.cumsum([*map(len, halves.values())]), first, "right")
        keys = add_table(site.store, pa.table({HOLDERS: [*halves]}))
        return Entries(high, holder.astype(np.int32)).record(site.store, **{HOLDERS: keys})


def _on(shelf: str, records: Mapping[str, Record]) -> dict[str, Record]:
    """A forced run may have put another record under a listed key."""
    return {key: record for key, record in records.items() if record.facts.get(SHELF) == shelf}


def _groups(records: Mapping[str, Record]) -> list[list[tuple[str, Blob]]]:
    """Filled from the oldest on, so that new results leave all but the last as they were."""
    groups: list[list[tuple[str, Blob]]] = []
    room = 0
    for key, record in records.items():
        if not groups or record.rows > room:
            groups.append([])
            room = INDEX_ROWS
        groups[-1].append((key, record.files[LEDGER]))
        room -= record.rows
    return groups


def _holders(
    store: Store, index: Record, hashes: Hashes, rows: RowNumbers
) -> dict[str, RowNumbers]:
    """The rows that an index knows of, by the key of the record to ask."""
    try:
        keys = read_blob(store, index.files[HOLDERS])[HOLDERS].to_pylist()
        return {
            keys[holder]: rows[found[some]]
            for entries, found, firsts, _ in Index([index.files[ENTRIES]]).find(
                store, hashes[rows, 0]
            )
            for holder, some in grouped(entries.row[firsts])
        }
    except StoreError:
        return {}
