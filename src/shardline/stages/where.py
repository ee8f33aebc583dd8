"""`where`: keeps the rows for which a SQL expression is true."""

from dataclasses import dataclass
from typing import Annotated

import pyarrow as pa
from pydantic import AfterValidator

from shardline.cluster.job import Site, name_rows
from shardline.errors import ConfigError
from shardline.formats import sql
from shardline.formats.schema import empty_table
from shardline.lineage import Fingerprint
from shardline.stages.base.selecting import KEEP, Counted, picked
from shardline.stages.base.shardwise import Pass, ShardwiseStage
from shardline.stages.base.work import Draft, Work
from shardline.store import Record, Shard
from shardline.tables import ShardWriter, read_shard
from shardline.usercode.code import blame

Sql = Annotated[str, AfterValidator(sql.checked)]


class WhereStage(ShardwiseStage):
    key = "where"

    where: Sql

    def run_pass(self, work: Work) -> Pass:
        return judged(work, self.where)

    def gather(self, done: Pass) -> Draft:
        return picked(done, f"where {self.where}")


def judged(work: Work, condition: str) -> Pass:
    """The condition's verdict on each shard, keyed on the columns that it names."""
    expression, rows = sql.parse(condition), work.rows()
    names = rows.schema.names
    reads = expression.columns(names) or names[:1]
    if rows.shards and not rows.unknown:  # a wrong name or type is refused before any work
        _verdict(expression, empty_table(rows.schema).select(reads), names)
    fingerprint = work.step.stage.revised(Fingerprint(libraries=sql.engine()))
    fingerprint = fingerprint.with_settings({"where": condition})
    return Pass.over(work, rows, fingerprint, reads).run(Counted(WhereJob(expression)))


@dataclass(frozen=True)
class WhereJob:
    expression: sql.Expression

    def __call__(self, shard: Shard, site: Site) -> Record:
        table, writer = read_shard(site.store, shard), ShardWriter(site.store, by_column=True)
        with blame(f"on {name_rows(shard)}"):
            writer.write(pa.table({KEEP: _verdict(self.expression, table, table.schema.names)}))
        return writer.finish()


def _verdict(expression: sql.Expression, table: pa.Table, names: list[str]) -> pa.ChunkedArray:
    try:
        values = expression.on(table)
    except ConfigError as error:
        raise ConfigError(f"{error} The columns here are: {', '.join(names)}.") from None
    if not (pa.types.is_boolean(values.type) or _is_all_null(table, values)):
        raise ConfigError(
            f"{expression.text!r} gives {values.type}, and not true or false. Compare it with "
            "something, as in length(text) >= 200."
        )
    return values.cast(pa.bool_()).fill_null(False)


def _is_all_null(table: pa.Table, values: pa.ChunkedArray) -> bool:
    """A column with no value has no type, and SQL makes one up for it."""
    return values.null_count == len(values) and pa.null() in table.schema.types
