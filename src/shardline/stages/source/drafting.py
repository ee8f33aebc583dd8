"""A source's draft, from the records of its entries."""

from collections.abc import Sequence

from shardline.cluster.job import Unit
from shardline.config import Source
from shardline.lineage import Fingerprint
from shardline.sources import reader_settings
from shardline.stages.base.joining import Group, join, placed
from shardline.stages.base.work import Draft, Work
from shardline.store import Record, Shard


def source_draft(
    work: Work,
    source: Source,
    units: Sequence[Unit],
    records: Sequence[Record | None],
    origins: Sequence[str],
    read: Fingerprint,
) -> Draft:
    """`read` stands for what was read. A plan counts an unread unit as one shard."""
    groups, first_row = [], 0
    for place, (unit, origin, record) in enumerate(zip(units, origins, records, strict=True)):
        is_part = isinstance(unit.input, Shard) or getattr(unit.input, "span", None)
        if not (is_part and origins[place - 1] == origin):
            first_row = 0
        if record:
            own = placed(record.shards, origin, first_row)
            groups.append(Group(record.schema or "", [*own], origin))
            first_row += record.rows
    output, unknown = join(work, groups)
    ran = [record for unit, record in zip(units, records, strict=True) if unit.key in work.missed]
    shards, shards_run = (sum(len(r.shards) if r else 1 for r in some) for some in (records, ran))
    rows_run = sum(record.rows for record in ran if record)
    return Draft(
        read.with_settings({**reader_settings(source), "shard_rows": source.shard_rows}),
        output,
        shards_run,
        shards - shards_run,
        unknown + records.count(None),
        rows_run,
        sum(record.rows for record in records if record) - rows_run,
    )
