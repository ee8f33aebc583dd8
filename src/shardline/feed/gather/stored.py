"""A store's blobs as the two feeds ask for them: by number, fetched and checked ahead of use."""

from collections.abc import Sequence
from pathlib import Path

import pyarrow as pa

from shardline.formats.arrow import read_arrow
from shardline.store import Blob, Store
from shardline.store.read_ahead import FETCHERS, ReadAhead

# tf.data opens these by name, and nothing tells when it is done. So they stay in the cache.
_given_to_tensorflow: set[Path] = set()


class StoredShards:
    """Its methods pickle, and so a feed that holds them does."""

    def __init__(self, store: Store, blobs: Sequence[Blob]) -> None:
        self._store = store
        self._blobs = blobs
        self._ahead = ReadAhead(store)

    def expect(self, indices: Sequence[int]) -> None:
        self._ahead.expect([self._blobs[index] for index in indices])

    def load(self, index: int) -> pa.Table:
        return read_arrow(self._store.checked(self._blobs[index]))

    def load_in_order(self, index: int) -> pa.Table:
        """For a reader that wants the following shards next, and may never want the rest."""
        self._ahead.expect(self._blobs[index + 1 : index + 1 + FETCHERS])
        return self.load(index)

    def path(self, index: int) -> Path:
        """For tf.data, which is given all files at once."""
        if index == 0:
            self._ahead.expect(self._blobs)
        _given_to_tensorflow.add(path := self._store.checked(self._blobs[index]))
        return path
