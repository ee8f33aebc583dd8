"""Stages that only pick rows. They store a verdict for each row, and copy none."""

from dataclasses import dataclass, replace
from typing import Any

from shardline.cluster.job import Job, Site
from shardline.stages.base.columns import with_digests
from shardline.stages.base.shardwise import Pass
from shardline.stages.base.work import Draft
from shardline.store import REASON, Output, Record, Selection
from shardline.tables import selected
from shardline.tables.reading import read_blob

KEEP = "<keep>"
"""The one column of a verdict: true or false, and never null."""


@dataclass(frozen=True)
class Counted:
    """A job that gives a verdict, with a count of the rows that it keeps."""

    job: Job

    def __call__(self, input: Any, site: Site) -> Record:
        record = self.job(input, site)
        verdicts = (read_blob(site.store, shard.blob)[KEEP] for shard in record.shards)
        kept = sum(chunk.true_count for verdict in verdicts for chunk in verdict.chunks)
        return replace(record, facts={**record.facts, KEEP: kept})


def picked(verdicts: Pass, reason: str) -> Draft:
    """The rows that `Counted` verdicts keep. A shard that keeps all stays just as it is."""
    names = verdicts.rows.schema.names
    kept, dropped = [], []
    for shard, record in verdicts.known():
        count = record.facts[KEEP]
        if count == shard.rows:
            kept.append(shard)
            continue
        for verdict in record.shards:  # none, if every row was set aside
            judged = selected(shard, names, verdict.taken) if verdict.taken else shard
            if count:
                kept.append(replace(selected(judged, names, Selection(verdict.blob)), rows=count))
            if others := verdict.rows - count:
                inverse = Selection(verdict.blob, inverted=True)
                dropped.append(replace(selected(judged, names, inverse), rows=others))
    whole = {shard.digest for shard in verdicts.rows.shards}
    found = iter(with_digests(verdicts.work, [s for s in kept if s.digest not in whole]))
    shards = [shard if shard.digest in whole else next(found) for shard in kept]
    output = Output(
        schema=verdicts.rows.output.schema,
        shards=tuple(filter(None, shards)),
        set_aside=verdicts.set_aside(),
        dropped=tuple(dropped),
        facts={REASON: reason},
    )
    draft = verdicts.account()
    unknown = draft.unknown + shards.count(None)
    return replace(draft, output=output, unknown=unknown, rows_dropped=output.rows_dropped)
