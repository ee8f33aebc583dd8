"""The digests of single columns, by which a stage is keyed on just what it reads."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import pyarrow as pa

from shardline.cluster.job import Site, Unit
from shardline.digests import digest_of
from shardline.errors import ConfigError
from shardline.formats.arrow import digest_column
from shardline.formats.casting import without_views
from shardline.formats.schema import is_text
from shardline.stages.base.work import Rows, Work
from shardline.store import Column, Record, Shard
from shardline.tables import read_shard


def require_columns(rows: Rows, names: Sequence[str], key: str) -> Rows:
    """`rows`, if they have the columns that `key` names. In a plan, those may be yet to come."""
    there = rows.schema.names
    missing = set(names).difference(there)
    if missing and rows.shards and not rows.unknown:
        raise ConfigError(
            f"{key} names {min(missing)!r}, and the columns here are: {', '.join(there)}."
        )
    return rows.knowing([]) if missing else rows


def require_text(rows: Rows, name: str, key: str) -> Rows:
    rows = require_columns(rows, [name], key)
    kind = rows.schema.field(name).type if rows.shards else pa.null()
    if is_text(without_views(kind)) or pa.types.is_null(kind):
        return rows
    if rows.unknown:  # another file may make it text
        return rows.knowing([])
    raise ConfigError(f"{key} names {name!r}, which is {kind}. Give a column of text.")


def with_digests(work: Work, shards: Sequence[Shard]) -> list[Shard | None]:
    """Each shard with a digest for every column, or in a plan perhaps None.

    Only shards of format 1 and new selections lack any.
    """
    lacking = [shard for shard in shards if not shard.has_digests]
    units = [Unit(digest_of("column digests", s.digest), s, s.size) for s in lacking]
    records = iter(work.derive(DigestJob(), units))
    return [shard if shard.has_digests else _filled(shard, next(records)) for shard in shards]


def digested(work: Work, rows: Rows) -> Rows:
    return rows.knowing(list(filter(None, with_digests(work, rows.shards))))


@dataclass(frozen=True)
class DigestJob:
    def __call__(self, shard: Shard, site: Site) -> Record:
        lacking = [name for name, column in shard.columns.items() if not column.digest]
        table = read_shard(site.store, shard, lacking or None)
        digests = zip(table.schema.names, map(digest_column, table.columns), strict=True)
        return Record(facts={"digests": list(digests)})


def _filled(shard: Shard, record: Record | None) -> Shard | None:
    if record is None:
        return None
    taken = dict(record.facts["digests"])
    if not shard.columns:
        return replace(shard, columns={name: Column(0, digest) for name, digest in taken.items()})
    places = ((name, shard.place(name)) for name in shard.columns)
    return shard.with_columns({name: (part, was or taken[name]) for name, (part, was) in places})
