"""The two feeds of a stored dataset, whose blobs are fetched and checked ahead of their use."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import pyarrow as pa

from shardline.errors import ConfigError
from shardline.feed.feed import Feed
from shardline.feed.gather.shards import Parts, Shards
from shardline.feed.tf.tfrecord import TFRecordFeed, TFRecords
from shardline.store import Blob, Manifest, Shard, Store
from shardline.store.backends.cache import LIMIT_VARIABLE
from shardline.store.read_ahead import FETCHERS, ReadAhead
from shardline.tables.reading import read_parts

# tf.data opens these by name, and nothing tells when it is done. So they stay in the cache,
# and their stores stay to keep them from `gc`.
_given_to_tensorflow: dict[Path, Store] = {}


@dataclass(frozen=True)
class StoredFeeds:
    """Makes feeds of a manifest's rows, if this machine has room for them. `name` is for errors."""

    store: Store
    manifest: Manifest
    schema: pa.Schema
    name: str

    def arrow(self, batch_size: int, options: Mapping[str, Any]) -> Feed:
        wanted, bucket_by = options.get("columns"), options.get("bucket_by")
        # Unknown names are the feed's to refuse.
        names = [n for n in self.schema.names if wanted is None or n in wanted or n == bucket_by]
        shards = [shard.only(names) for shard in self.manifest.shards]
        rows, stored = [shard.rows for shard in shards], StoredShards(self.store, shards)
        if self.store.files.room() is None and options.get("shuffle") is False:
            source = Shards(self.schema, rows, stored.load_in_order, self.manifest.digest)
        else:
            source = Shards(self.schema, rows, stored.load, self.manifest.digest, stored.expect)
        mix = options.get("mix")
        if isinstance(mix, Mapping) and mix.get("by") in self.schema.names:
            labels = [shard.only([mix["by"]]) for shard in self.manifest.shards]
            source = replace(source, load_by=StoredShards(self.store, labels).load_in_order)
        feed = Feed(source, batch_size=batch_size, **options)
        if at_once := options.get("shards_at_once"):
            self._require_room(_largest(shards, 2 * at_once), "Lower `shards_at_once`")
        else:
            self._require_room(
                [blob for shard in shards for blob in shard.blobs()],
                "A mix needs all shards at once: read fewer `columns`"
                if mix
                else "Set `shards_at_once` to take a few at a time",
            )
        return feed

    def tfrecord(self, batch_size: int, options: Mapping[str, Any]) -> TFRecordFeed:
        shards = self.manifest.tfrecords
        self._require_room(
            [shard.blob for shard in shards],
            "TFRecord files are all needed at once: use the Arrow feed with `shards_at_once`",
        )
        rows, stored = [shard.rows for shard in shards], StoredShards(self.store, shards)
        files = TFRecords(self.schema, rows, stored.path)
        return TFRecordFeed(files, batch_size=batch_size, **options)

    def _require_room(self, blobs: Sequence[Blob], remedy: str) -> None:
        room, needed = self.store.files.room(), sum(blob.size for blob in set(blobs))
        if room is not None and needed > room:
            raise ConfigError(
                f"A feed of {self.name} needs {needed:,} bytes on this machine, and the cache "
                f"holds {room:,}. {remedy}, or raise {LIMIT_VARIABLE}."
            )


class StoredShards:
    """Shards by their number. Its methods pickle, and so a feed that holds them does."""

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


def _largest(shards: Sequence[Shard], count: int) -> list[Blob]:
    largest = sorted(shards, key=lambda shard: -sum(blob.size for blob in {*shard.blobs()}))[:count]
    return [blob for shard in largest for blob in shard.blobs()]
