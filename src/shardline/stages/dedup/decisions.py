"""Finds the repeated rows in each partition of the buckets, and then gathers them by shard."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from shardline.cluster.job import Site
from shardline.formats.arrow import value_bytes
from shardline.stages.base.selecting import KEEP, say
from shardline.stages.dedup.signatures import COMPARED
from shardline.store import Blob, Record, Store
from shardline.tables.dropped import MATCHED_ROW
from shardline.tables.exchange import Entries, Exchange
from shardline.tables.reading import RowNumbers, by_shard, read_blob
from shardline.tables.writer import add_shard, add_table

REPEATS = "repeats"
COMPARED_BYTES = 32 << 20  # of signatures in memory at once
NO_MATCH = np.iinfo(np.int64).max  # above every row number, so that any match is earlier


@dataclass(frozen=True)
class DecideJob:
    """Lists the rows that match an earlier row in a bucket, in order, each with its earliest match.

    Later rows change nothing for earlier ones. So the lists for the shards before `since` are taken
    from `before`, and only the buckets of the other shards are looked at.
    """

    signatures: Sequence[Blob]
    agreeing: int
    since: int
    before: Sequence[Blob]
    exchange: Exchange

    def __call__(self, partition: int, site: Site) -> Record:
        from shardline.stages.dedup.kernels import earlier_matches  # numba is slow to import

        pairs = [np.empty((2, 0), np.int64)]
        entries = self.exchange.partition(site.store, partition, self.since)
        for crowded, carried in self._crowded(entries):
            rows, places = np.unique(crowded.row, return_inverse=True)
            signatures = self._signatures(site.store, rows)
            matches = earlier_matches(crowded.hash, places, signatures, self.agreeing)
            found = carried + np.flatnonzero(matches[carried:] >= 0)
            pairs.append(crowded.row[np.stack([found, matches[found]])])
        row, match = np.concatenate(pairs, axis=1)
        new = np.flatnonzero(row >= self.exchange.starts[self.since])
        order = new[np.lexsort((match[new], row[new]))]
        earliest = order[np.diff(row[order], prepend=-1) > 0]
        table = pa.table({"row": row[earliest], "match": match[earliest]})
        if self.since:
            table = pa.concat_tables([read_blob(site.store, self.before[partition]), table])
        return Record(files={REPEATS: add_table(site.store, table)})

    def _crowded(self, entries: Entries) -> Iterator[tuple[Entries, int]]:
        """The buckets that hold more than one row, some entries at a time.

        Where a bucket is cut, the earlier entries that the rest is compared with are carried over.
        They come first, and their number is given too.
        """
        same = entries.hash[1:] == entries.hash[:-1]
        is_crowded = np.zeros(len(entries.hash), bool)
        is_crowded[1:] |= same
        is_crowded[:-1] |= same
        crowded, most = entries.at(np.flatnonzero(is_crowded)), COMPARED_BYTES // self.agreeing
        for start in range(0, len(crowded.hash), most):
            earlier = np.arange(np.searchsorted(crowded.hash, crowded.hash[start]), start)
            carried = np.union1d(earlier[:COMPARED], earlier[-COMPARED:])
            own = np.arange(start, min(start + most, len(crowded.hash)))
            yield crowded.at(np.concatenate([carried, own])), len(carried)

    def _signatures(self, store: Store, rows: RowNumbers) -> NDArray[np.uint8]:
        def of(shard: int, own: RowNumbers) -> NDArray[np.uint8]:
            column = read_blob(store, self.signatures[shard])["signature"].chunk(0)
            values = np.frombuffer(value_bytes(column), np.uint8)
            return values.reshape(len(column), -1).take(own, axis=0)

        return np.concatenate([of(*found) for found in by_shard(self.exchange.starts, rows)])


@dataclass(frozen=True)
class Stretch:
    """The `signatures` of some shards. They hold `rows` rows, from the split's `first_row` on."""

    signatures: Sequence[Blob]
    first_row: int
    rows: int


@dataclass(frozen=True)
class VerdictJob:
    """Gives a verdict for each shard that loses rows, and what each of those rows matched."""

    repeats: Sequence[Blob]

    def __call__(self, stretch: Stretch, site: Site) -> Record:
        store, at = site.store, 0
        matches = self._earliest(store, stretch)
        said, kept = [], []
        for blob in stretch.signatures:
            first = read_blob(store, blob)["first"].to_numpy()
            own = matches[at : at + len(first)]
            copies = np.flatnonzero(first != np.arange(len(first)))
            leaders = first[copies].astype(np.int64)
            own[copies] = np.minimum(own[leaders], stretch.first_row + at + leaders)
            kept.append(int((own == NO_MATCH).sum()))
            if kept[-1] < len(own):
                said.append(say(store, own == NO_MATCH))
            at += len(first)
        table = pa.table({MATCHED_ROW: matches[matches != NO_MATCH]})
        found = (add_shard(store, table),) if len(table) else ()
        return Record(shards=tuple(said), matches=found, facts={KEEP: kept})

    def _earliest(self, store: Store, stretch: Stretch) -> RowNumbers:
        matches, first = np.full(stretch.rows, NO_MATCH), stretch.first_row
        for blob in self.repeats:
            row, match = (column.to_numpy() for column in read_blob(store, blob).columns)
            own = slice(*np.searchsorted(row, [first, first + stretch.rows]))
            np.minimum.at(matches, row[own] - first, match[own])
        return matches
