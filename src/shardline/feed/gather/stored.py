"""A store's blobs as the two feeds ask for them: by number, fetched and checked ahead of use."""

from collections.abc import Sequence
from pathlib import Path

from shardline.feed.gather.shards import Parts
from shardline.store import Shard, Store
from shardline.store.read_ahead import FETCHERS, ReadAhead
from shardline.tables.reading import read_parts

# tf.data opens these by name, and nothing tells when it is done. So they stay in the cache,
# and their stores stay to keep them from `gc`.
_given_to_tensorflow: dict[Path, Store] = {}


class StoredShards:
    """Its methods pickle, and so a feed that holds them does."""

    def __init__(self, store: Store, shards: Sequence[Shard]) -> None:
        self._store = store
        self._shards = shards
        self._ahead = ReadAhead(store)

    def expect(self, indices: Sequence[int]) -> None:
        self._ahead.expect([blob for index in indices for blob in self._shards[index].blobs()])

    def load(self, index: int) -> Parts:
        """Of a shard that lists its columns. No row is copied."""
        shard = self._shards[index]
        return read_parts(self._store, shard, shard.columns)

    def load_in_order(self, index: int) -> Parts:
        """For a reader that wants the following shards next, and may never want the rest."""
        self.expect(range(len(self._shards))[index + 1 : index + 1 + FETCHERS])
        return self.load(index)

    def path(self, index: int) -> Path:
        """For tf.data, which is given all files at once."""
        if index == 0:
            self.expect(range(len(self._shards)))
        path = self._store.checked(self._shards[index].blob)
        _given_to_tensorflow.setdefault(path, self._store)
        return path
