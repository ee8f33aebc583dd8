"""The jobs that run none of the project's code."""

from dataclasses import dataclass

import pyarrow as pa

from shardline.cluster.job import Site, name_rows
from shardline.config import Export, Holdout
from shardline.digests import DIGEST_LENGTH, digest_of
from shardline.errors import ConfigError
from shardline.formats import tfrecord
from shardline.store import FEATURES, Record, Shard
from shardline.tables.writer import ShardWriter, read_shard, rewrite
from shardline.usercode.code import blame


@dataclass(frozen=True)
class ConformJob:
    """Widens a shard whose stage gave wider types, or more columns, elsewhere."""

    schema: pa.Schema

    def __call__(self, shard: Shard, site: Site) -> Record:
        with blame(f"on {name_rows(shard)}"):
            return Record(shards=(rewrite(site.store, shard, self.schema),))


@dataclass(frozen=True)
class HoldoutJob:
    """Keeps the rows that are held out, or the others.

    `earlier` counts the holdouts that these rows have passed with the same key and seed. Those
    have sorted them by that hash, so this one needs another.
    """

    holdout: Holdout
    held_out: bool
    earlier: int

    def __call__(self, shard: Shard, site: Site) -> Record:
        table = read_shard(site.store, shard)
        if missing := set(self.holdout.key) - set(table.schema.names):
            raise ConfigError(
                f"holdout.key names {min(missing)!r}, and the columns here are: "
                f"{', '.join(table.schema.names)}."
            )
        keys = zip(*(table[name].to_pylist() for name in self.holdout.key), strict=True)
        writer = ShardWriter(site.store)
        with blame(f"on {name_rows(shard)}"):
            writer.write(table.filter([self._holds_out(key) == self.held_out for key in keys]))
        return writer.finish()

    def _holds_out(self, key: tuple[object, ...]) -> bool:
        # As text, so that no row moves when a new file widens the key from 7 to 7.0 or "7".
        texts = [str(int(v) if isinstance(v, float) and v.is_integer() else v) for v in key]
        salt = [self.earlier] if self.earlier else []
        point = int(digest_of(self.holdout.seed, texts, *salt), 16) / 16**DIGEST_LENGTH
        return point < self.holdout.fraction


@dataclass(frozen=True)
class ExportJob:
    export: Export

    def __call__(self, shard: Shard, site: Site) -> Record:
        with blame(f"on {name_rows(shard)}"):
            table = read_shard(site.store, shard)
            chunks = tfrecord.encode(table, round_floats=self.export.round_floats)
            blob = site.store.add_bytes(chunks, ".tfrecord")
        return Record(tfrecords=(Shard(blob, blob.checksum, shard.rows),))


@dataclass(frozen=True)
class DescribeJob:
    """Stores the description of an export's features, as a file for other programs to read."""

    def __call__(self, description: str, site: Site) -> Record:
        return Record(files={FEATURES: site.store.add_bytes([description.encode()], ".json")})
