"""The steps of `group`: a summary of each shard, then a query for each partition of the keys.

The summary holds partial results where those can be merged. Otherwise it only says which
partition each row is in.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Self

import numpy as np
import pyarrow as pa
from pydantic import Field, model_validator

from shardline.cluster.job import Site, name_rows
from shardline.config.base import Section, SomeNames
from shardline.errors import ConfigError
from shardline.formats import sql
from shardline.lineage import Fingerprint
from shardline.stages.base import joining
from shardline.stages.base.columns import require_columns
from shardline.stages.base.exchanging import per_partition
from shardline.stages.base.shardwise import Pass
from shardline.stages.base.stage import SplitStage
from shardline.stages.base.work import Draft, Rows, Work
from shardline.stages.group.queries import Query
from shardline.stages.where import Sql
from shardline.store import Record, Shard
from shardline.tables import ShardWriter, read_shard
from shardline.tables.cuts import cut_by_content
from shardline.tables.exchange import Entries, Exchange
from shardline.tables.hashing import hash_keys
from shardline.tables.reading import take
from shardline.tables.writer import add_shard
from shardline.usercode.code import blame

SHARD_ROWS = 50_000


class Group(Section):
    by: SomeNames
    aggregate: dict[str, Sql] = Field(default_factory=dict)

    @model_validator(mode="after")
    def _names_each_column_once(self) -> Self:
        names = [*self.by, *self.aggregate]
        if twice := [name for name in names if names.count(name) > 1]:
            raise ValueError(f"the column {twice[0]!r} is named twice. Give each its own name")
        return self

    def reads(self, names: Sequence[str]) -> list[str]:
        used = (name for text in self.aggregate.values() for name in sql.parse(text).columns(names))
        return sql.distinct_in_sql([*dict.fromkeys([*self.by, *used])])


class GroupStage(SplitStage):
    key = "group"

    group: Group

    def draft(self, work: Work) -> Draft:
        group, rows = self.group, require_columns(work.rows(), self.group.by, "group.by")
        fingerprint = self.revised(Fingerprint(libraries=sql.engine()))
        fingerprint = fingerprint.with_settings(group.model_dump())
        nothing = joining.join(work, [])[0]
        if (query := self._query(rows)) is None:
            draft = Pass.over(work, rows.knowing([]), fingerprint).account()
            return replace(draft, output=nothing)
        if halves := query.in_two():
            summaries = Pass.over(work, rows, fingerprint, query.schema.names)
            summaries.run(PartialJob(halves[0]))
            query, shards = halves[1], [record.shards[0] for _, record in summaries.known()]
        else:
            by_key = self.revised(Fingerprint()).with_settings({"group.by": group.by})
            summaries = Pass.over(work, rows, by_key, group.by).run(KeyJob())
            shards = [shard.only(query.schema.names) for shard in summaries.rows.shards]
        draft, missed = replace(summaries.account(), fingerprint=fingerprint), len(work.missed)
        job = partial(GroupJob, query, shards)
        records = per_partition(summaries, job, fingerprint.digest, [s.digest for s in shards])
        if not halves and (records is None or len(work.missed) > missed):  # all rows are read
            count = draft.shards_run + draft.shards_reused
            draft = replace(draft, shards_run=count, shards_reused=0)
            draft = replace(draft, rows_run=rows.output.rows, rows_reused=0)
        if records is None:
            return replace(draft, output=nothing, unknown=max(1, draft.unknown))
        origin = f"stage {self.name}"
        groups = [
            joining.Group(made.schema or "", [*joining.placed(made.shards, origin, None)], origin)
            for made in records
        ]
        output, unknown = joining.join(work, groups, query.result([]).schema)
        return replace(draft, output=output, unknown=unknown)

    def _query(self, rows: Rows) -> Query | None:
        """The query, or None if no rows tell the input's columns. It refuses a wrong name."""
        group, names = self.group, rows.schema.names
        if not set(group.by) <= set(names):
            return None
        schema = pa.schema(map(rows.schema.field, group.reads(names)))
        query = Query(group.by, group.aggregate, schema)
        try:
            query.on([])
        except ConfigError as error:
            if rows.unknown or not rows.shards:
                return None
            raise ConfigError(f"{error} The columns here are: {', '.join(names)}.") from None
        return query


@dataclass(frozen=True)
class KeyJob:
    def __call__(self, shard: Shard, site: Site) -> Record:
        return _entries(read_shard(site.store, shard)).record(site.store)


@dataclass(frozen=True)
class PartialJob:
    query: Query

    def __call__(self, shard: Shard, site: Site) -> Record:
        with blame(f"on {name_rows(shard)}"):
            table = self.query.on([read_shard(site.store, shard)])
        record = _entries(table.select(self.query.by)).record(site.store)
        return replace(record, shards=(add_shard(site.store, table),))


def _entries(keys: pa.Table) -> Entries:
    return Entries(hash_keys(keys)[:, 0], np.arange(len(keys), dtype=np.int32)).sorted()


@dataclass(frozen=True)
class GroupJob:
    query: Query
    shards: Sequence[Shard]
    exchange: Exchange

    def __call__(self, partition: int, site: Site) -> Record:
        def tables() -> Iterator[pa.Table]:
            slices = self.exchange.slices(site.store, partition)
            for shard, entries in zip(self.shards, slices, strict=True):
                if len(entries.row):
                    yield take(read_shard(site.store, shard), np.sort(entries.row))

        writer = ShardWriter(site.store, SHARD_ROWS, cut=cut_by_content, by_column=True)
        writer.write(self.query.result(tables()))
        return writer.finish()
