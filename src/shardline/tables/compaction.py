"""Each shard as one file, for readers that know nothing of parts and selections.

A copy has a record, which no manifest lists. So `gc` treats it as unfinished work, and counts its
age from the last day on which it was asked for.
"""

import time
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from shardline.digests import digest_of
from shardline.errors import StoreError
from shardline.store import Blob, Record, Shard, Store, claiming
from shardline.store.backends.cache import Cache
from shardline.tables.reading import read_blob, read_shard
from shardline.tables.writer import add_table

_WHOLE, _DAY = "whole", "day"


class Stored(NamedTuple):
    home: Store
    blob: Blob


def whole_blobs(store: Store, shards: Sequence[Shard]) -> list[Stored]:
    """If `store` cannot be written to, the copies that it lacks go to this user's cache folder."""
    wanted = {_key(shard): shard for shard in shards if not shard.is_whole}
    try:
        copies = _copies(store, wanted, home=store)
    except StoreError:
        found = store.lookup(list(wanted))
        rest = {key: shard for key, shard in wanted.items() if key not in found}
        copies = _copies(store, rest, home=Store(str(Cache.here().folder.with_name(_WHOLE))))
        copies |= {key: Stored(store, record.files[_WHOLE]) for key, record in found.items()}
    return [Stored(store, s.blob) if s.is_whole else copies[_key(s)] for s in shards]


def _copies(store: Store, shards: Mapping[str, Shard], home: Store) -> dict[str, Stored]:
    facts = {_DAY: time.strftime("%Y-%m-%d", time.gmtime())}
    records = home.lookup(list(shards))
    if due := [key for key in shards if key not in records or records[key].facts != facts]:
        with claiming(home):
            home.upgrade()
            kept = home.lookup(due)  # `gc` may have been at work until now
            for key in due:
                files = (
                    kept[key].files if key in kept else {_WHOLE: _copy(store, shards[key], home)}
                )
                records[key] = home.commit(key, Record(files=files, facts=facts), replace=True)
    return {key: Stored(home, record.files[_WHOLE]) for key, record in records.items()}


def _copy(store: Store, shard: Shard, home: Store) -> Blob:
    """A blob of format 1 has no heading, and may turn out to need no copy."""
    first, *others = shard.parts
    is_plain = home is store and not (others or first.selections)
    if is_plain and read_blob(store, first.blob).schema.names == list(shard.columns):
        return first.blob
    return add_table(home, read_shard(store, shard))


def _key(shard: Shard) -> str:
    return digest_of(_WHOLE, shard.digest)
