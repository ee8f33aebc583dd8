"""`group`: one row for each distinct key, with SQL aggregates of its rows."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Annotated, Self

import numpy as np
import pyarrow as pa
from pydantic import AfterValidator, Field, model_validator

from shardline.cluster.job import Site
from shardline.config.base import Section, SomeNames
from shardline.errors import ConfigError, DataError
from shardline.formats import sql
from shardline.formats.schema import schema_to_text
from shardline.lineage import Fingerprint
from shardline.stages.base import joining
from shardline.stages.base.columns import require_columns
from shardline.stages.base.exchanging import per_partition
from shardline.stages.base.shardwise import Pass
from shardline.stages.base.stage import SplitStage
from shardline.stages.base.work import Draft, Work
from shardline.store import Record, Shard
from shardline.tables import ShardWriter, read_shard
from shardline.tables.cuts import cut_by_content
from shardline.tables.exchange import Entries, Exchange
from shardline.tables.keys import hash_keys
from shardline.tables.reading import take

SHARD_ROWS = 50_000


class Group(Section):
    by: SomeNames
    aggregate: dict[str, Annotated[str, AfterValidator(sql.checked)]] = Field(default_factory=dict)

    @model_validator(mode="after")
    def _names_each_column_once(self) -> Self:
        names = [*self.by, *self.aggregate]
        if twice := [name for name in names if names.count(name) > 1]:
            raise ValueError(f"the column {twice[0]!r} is named twice. Give each its own name")
        return self

    def reads(self, names: Sequence[str]) -> list[str]:
        used = (name for text in self.aggregate.values() for name in sql.parse(text).columns(names))
        return sql.distinct_in_sql([*dict.fromkeys([*self.by, *used])])

    def on(self, schema: pa.Schema, tables: Iterable[pa.Table]) -> pa.Table:
        """One thread takes the rows in their order, so that even a sum of floats is repeatable."""
        keys = ", ".join(f"input.{sql.quoted(name)}" for name in self.by)
        values = "".join(f", ({text}\n)" for text in self.aggregate.values())
        query = f"SELECT {keys}{values} FROM input GROUP BY {keys} ORDER BY {keys}"
        result = sql.run(query, schema, tables, "group")
        columns = dict(zip([*self.by, *self.aggregate], result.columns, strict=True))
        for name, column in columns.items():
            if name in self.by:
                columns[name] = _as(column, schema.field(name).type)
            elif column.type == pa.decimal128(38, 0):
                columns[name] = _as_integers(name, column)
        return pa.table(columns)


class GroupStage(SplitStage):
    key = "group"

    group: Group

    def draft(self, work: Work) -> Draft:
        group, rows = self.group, require_columns(work.rows(), self.group.by, "group.by")
        own = self.revised(Fingerprint()).with_settings({"group.by": group.by})
        summaries = Pass.over(work, rows, own, group.by).run(KeyJob())
        fingerprint = replace(own, libraries=sql.engine()).with_settings(group.model_dump())
        draft = replace(summaries.account(), fingerprint=fingerprint)
        rows, names = summaries.rows, rows.schema.names
        if rows.unknown or not set(group.by) <= set(names):
            return replace(draft, output=joining.join(work, [])[0])
        schema = pa.schema(map(rows.schema.field, group.reads(names)))
        try:
            empty = joining.Group(schema_to_text(group.on(schema, []).schema), [], "")
        except ConfigError as error:
            raise ConfigError(f"{error} The columns here are: {', '.join(names)}.") from None
        shards = [shard.only(schema.names) for shard in rows.shards]
        job = partial(GroupJob, group, schema, shards)
        records = per_partition(summaries, job, fingerprint.digest, [s.digest for s in shards])
        origin = f"stage {self.name}"
        groups = [
            joining.Group(made.schema or "", [*joining.placed(made.shards, origin, None)], origin)
            for made in records or ()
        ]
        output, unknown = joining.join(work, [empty, *groups])
        return replace(draft, output=output, unknown=unknown + (records is None))


@dataclass(frozen=True)
class KeyJob:
    def __call__(self, shard: Shard, site: Site) -> Record:
        hashes = hash_keys(read_shard(site.store, shard))[:, 0]
        return Entries(hashes, np.arange(shard.rows, dtype=np.int32)).sorted().record(site.store)


@dataclass(frozen=True)
class GroupJob:
    group: Group
    schema: pa.Schema
    shards: Sequence[Shard]
    exchange: Exchange

    def __call__(self, partition: int, site: Site) -> Record:
        def tables() -> Iterator[pa.Table]:
            slices = self.exchange.slices(site.store, partition)
            for shard, entries in zip(self.shards, slices, strict=True):
                if len(entries.row):
                    yield take(read_shard(site.store, shard), np.sort(entries.row))

        writer = ShardWriter(site.store, SHARD_ROWS, cut=cut_by_content, by_column=True)
        writer.write(self.group.on(self.schema, tables()))
        return writer.finish()


def _as(column: pa.ChunkedArray, kind: pa.DataType) -> pa.ChunkedArray | pa.Array:
    return pa.nulls(len(column)) if pa.types.is_null(kind) else column.cast(kind)


def _as_integers(name: str, sums: pa.ChunkedArray) -> pa.ChunkedArray:
    """DuckDB sums integers in 128 bits."""
    try:
        return sums.cast(pa.int64())
    except pa.ArrowInvalid:
        raise DataError(
            f"the aggregate {name!r} is too large for int64. Cast it, as in sum(x)::double."
        ) from None
