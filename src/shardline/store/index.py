"""Looks up a stage's records in a bucket without a request for each.

A stage's **index** is one file with a copy of each of its records, and the ETag that came with it.
A copy counts only while the bucket gives that ETag for the record, which a listing does for a
thousand at once. So an index may be old, lost, or written by racing runs, and whoever replaces or
removes a record need not know of it. All that this can cost is a request for that record.
"""

import gzip
import threading
import zlib
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from typing import NamedTuple

from shardline.errors import StoreError
from shardline.store.backends.bucket_files import BucketFiles
from shardline.store.documents import Manifest, Record
from shardline.store.inventory import Inventory
from shardline.store.layout import BLOBS, RECORDS, index_path, record_path
from shardline.store.shards import Blob
from shardline.store.store import Store


class Copy(NamedTuple):
    etag: str
    text: bytes


def encode_index(copies: Mapping[str, Copy]) -> bytes:
    lines = (b"\t".join((key.encode(), c.etag.encode(), c.text)) for key, c in copies.items())
    return gzip.compress(b"\n".join(lines), compresslevel=1, mtime=0)


def decode_index(data: bytes) -> dict[str, Copy] | None:
    """The copies by key, or None if the file is damaged."""
    try:
        lines = (line.split(b"\t") for line in gzip.decompress(data).splitlines())
        return {key.decode(): Copy(etag.decode(), text) for key, etag, text in lines}
    except (gzip.BadGzipFile, EOFError, zlib.error, ValueError):
        return None


def stores_for(store: Store, pipeline: str, stages: Iterable[str]) -> dict[str, Store]:
    """The store for each stage of one plan or run. In a folder, an index would save nothing."""
    if not isinstance(store.files, BucketFiles):
        return dict.fromkeys(stages, store)
    inventory = Inventory(store)
    return {stage: IndexedStore(store, inventory, pipeline, stage) for stage in stages}


class IndexedStore(Store):
    """A store in a bucket, which finds records and blobs through one stage's index."""

    files: BucketFiles

    def __init__(self, store: Store, inventory: Inventory, pipeline: str, stage: str) -> None:
        super().__init__(store.uri)
        self.guards = store.guards
        self._store, self._inventory = store, inventory
        self._pipeline, self._stage = pipeline, stage
        self._copies: dict[str, Copy] | None = None
        self._asked: set[str] = set()
        self._has_news = False
        self._lock = threading.RLock()

    def records(self, keys: Sequence[str]) -> dict[str, Record]:
        return {key: Record.decode(copy.text) for key, copy in self._current(keys).items()}

    def lost(self, blobs: Iterable[Blob]) -> set[Blob]:
        wanted = list(blobs)
        found = self._inventory.find(BLOBS, (blob.path for blob in wanted))
        lost = {b for b in wanted if b.path not in found or found[b.path].size != b.size}
        self._inventory.forget(blob.path for blob in lost)
        return lost

    def lookup(self, keys: Sequence[str]) -> dict[str, Record]:
        records = super().lookup(keys)
        self._inventory.forget(record_path(key) for key in keys if key not in records)
        return records

    def upgrade(self) -> None:
        self._store.upgrade()

    def commit(self, key: str, record: Record, *, replace: bool = False) -> Record:
        return self._store.commit(key, record, replace=replace)

    def save_index(self, built: Sequence[Manifest], other_splits: Sequence[str]) -> None:
        """Write the index, if it lacks a record that was asked for or that the manifests list."""
        with self._lock:
            copies = self._current([*self._asked.union(*(each.records for each in built))])
            if self._has_news:
                others = (self.latest(self._pipeline, self._stage, s) for s in other_splits)
                listed, held = (key for m in others if m for key in m.records), self._held()
                copies |= {key: held[key] for key in listed if key in held}
                with suppress(StoreError):  # a run with nothing to do need not be allowed to write
                    self.files.write(index_path(self._pipeline, self._stage), encode_index(copies))
            self._copies, self._has_news = None, False

    def _current(self, keys: Sequence[str]) -> dict[str, Copy]:
        """A copy of each of these records that exists and is whole."""
        paths = {key: record_path(key) for key in keys}
        found = self._inventory.find(RECORDS, paths.values())
        etags = {key: found[path].etag for key, path in paths.items() if path in found}
        with self._lock:
            self._asked.update(keys)
            held = self._held() if etags else {}
            due = [key for key, etag in etags.items() if key not in held or held[key].etag != etag]
            for key, read in zip(due, self.files.read_tagged(map(record_path, due)), strict=True):
                held.pop(key, None)
                if read and Record.is_whole(read.data):
                    held[key], self._has_news = Copy(read.etag, read.data), True
            return {key: held[key] for key in etags if key in held}

    def _held(self) -> dict[str, Copy]:
        if self._copies is None:
            [data] = self.files.read([index_path(self._pipeline, self._stage)])
            self._copies = decode_index(data or b"") or {}
        return self._copies
