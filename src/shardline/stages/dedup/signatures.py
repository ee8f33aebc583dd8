"""What stands for a row when repeats are looked for: a signature, and the buckets that it is in.

Only rows that share a bucket are compared, and they match if enough of their signatures agree.
"""

import math
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from shardline.cluster.job import Site
from shardline.formats.arrays import take_rows
from shardline.store import Record, Shard
from shardline.tables import read_shard
from shardline.tables.exchange import Entries
from shardline.tables.hashing import Hashes, hash_keys, hash_rows
from shardline.tables.words import ngrams_of
from shardline.tables.writer import add_table

SIGNATURES = "signatures"
HASHES = 256  # the estimate of a similarity then has a deviation of 0.03 at most
MISSED = 0.001  # of the pairs that are 0.1 above the threshold, those that share no bucket
COMPARED = 128
"""A row is compared with this many of the first rows in its bucket, and of those just before it."""


class Signed(NamedTuple):
    """A table's signatures, buckets and identities, by row.

    Rows with equal `identity` have equal signatures. Only the rows listed in `rows` can match.
    """

    signatures: NDArray[np.uint8]
    buckets: Hashes
    identity: Hashes
    rows: NDArray[np.int64]


@dataclass(frozen=True)
class Exact:
    """Half of a key's hash is its bucket, and the other half its signature."""

    reads: tuple[str, ...]
    agreeing = 8

    @property
    def settings(self) -> dict[str, Any]:
        return {"dedup.key": self.reads}

    def sign(self, table: pa.Table) -> Signed:
        hashes = hash_keys(table)
        signatures = hashes[:, 1:].copy().view(np.uint8)
        return Signed(signatures, hashes[:, :1], hashes, np.arange(len(table)))


@dataclass(frozen=True)
class Near:
    """MinHash over word n-grams. A signature keeps one byte of each minimum."""

    column: str
    threshold: float
    ngram: int

    @property
    def reads(self) -> tuple[str, ...]:
        return (self.column,)

    @property
    def settings(self) -> dict[str, Any]:
        return {f"dedup.{name}": value for name, value in vars(self).items()}

    @property
    def agreeing(self) -> int:
        """Bytes of different minima agree by chance, once in 256."""
        return math.ceil(HASHES * (self.threshold + (1 - self.threshold) / 256) - 1e-9)

    @property
    def bands(self) -> tuple[int, int]:
        """The number of bands and the minima in each: the widest that catch the similar pairs."""
        for width in range(32, 0, -1):
            at, above = (min(self.threshold + more, 0.999) ** width for more in (0, 0.1))
            count = math.ceil(
                max(math.log(0.1) / math.log1p(-at), math.log(MISSED) / math.log1p(-above))
            )
            if count * width <= HASHES:
                return count, width
        raise AssertionError("the threshold is too low")

    def sign(self, table: pa.Table) -> Signed:
        from shardline.stages.dedup.kernels import minhash  # numba is slow to import

        texts, (count, width) = table.column(0), self.bands
        signatures = np.empty((len(table), HASHES), np.uint8)
        buckets = np.empty((len(table), count), np.uint64)
        for start, hashes, bounds in ngrams_of(texts, self.ngram):
            own = slice(start, start + len(bounds) - 1)
            if len(wordless := np.flatnonzero(np.diff(bounds) == 0)):  # these match only themselves
                whole = hash_rows(take_rows(table[own], wordless))[:, 0]
                hashes = np.insert(hashes, bounds[wordless], whole)
                bounds = bounds + np.searchsorted(wordless, np.arange(len(bounds)))
            minhash(hashes, bounds, width, signatures[own], buckets[own])
        identity = hash_rows(pa.table([_as_column(signatures)], ["signature"]))
        rows = np.flatnonzero(texts.is_valid().to_numpy(zero_copy_only=False))
        return Signed(signatures, buckets, identity, rows)


@dataclass(frozen=True)
class SignJob:
    """Of a shard's rows with equal signatures, only the first enters buckets. `first` names it."""

    method: Exact | Near

    def __call__(self, shard: Shard, site: Site) -> Record:
        signatures, buckets, identity, rows = self.method.sign(read_shard(site.store, shard))
        first = np.arange(shard.rows, dtype=np.int32)
        _, firsts, groups = np.unique(identity[rows, 0], return_index=True, return_inverse=True)
        leaders = rows[firsts[groups]]
        first[rows] = np.where(identity[leaders, 1] == identity[rows, 1], leaders, rows)
        entering = rows[first[rows] == rows].astype(np.int32)
        entries = Entries(buckets[entering].ravel(), np.repeat(entering, buckets.shape[1]))
        table = pa.table({"first": first, "signature": _as_column(signatures)})
        return entries.sorted().record(site.store, **{SIGNATURES: add_table(site.store, table)})


def _as_column(signatures: NDArray[np.uint8]) -> pa.Array:
    rows, width = signatures.shape
    return pa.Array.from_buffers(pa.binary(width), rows, [None, pa.py_buffer(signatures)])
