"""Stages that only pick rows. They store a verdict for each row, and copy none."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pyarrow as pa

from shardline.cluster.job import Job, Site
from shardline.stages.base.columns import with_digests
from shardline.stages.base.shardwise import Pass
from shardline.stages.base.work import Draft
from shardline.store import REASON, Output, Record, Selection, Shard, Store
from shardline.tables import selected
from shardline.tables.reading import read_blob
from shardline.tables.writer import add_shard

KEEP = "<keep>"
"""The one column of a verdict: true or false, and never null."""


@dataclass(frozen=True)
class Verdict:
    """`kept` rows of `shard` stay. `said` holds the verdict, unless all stay or all failed."""

    shard: Shard
    kept: int
    said: Shard | None

    def rows(self, names: list[str], *, kept: bool) -> Shard | None:
        """The rows that stay, or the others. Their digests may be still to take."""
        shard, said = self.shard, self.said
        count = self.kept if kept else (said.rows - self.kept if said else 0)
        if count == shard.rows:
            return shard
        if not (count and said):
            return None
        judged = selected(shard, names, said.taken) if said.taken else shard
        return replace(selected(judged, names, Selection(said.blob, not kept)), rows=count)


@dataclass(frozen=True)
class Counted:
    """A job that gives a verdict, with a count of the rows that it keeps."""

    job: Job

    def __call__(self, input: Any, site: Site) -> Record:
        record = self.job(input, site)
        verdicts = (read_blob(site.store, shard.blob)[KEEP] for shard in record.shards)
        kept = sum(chunk.true_count for verdict in verdicts for chunk in verdict.chunks)
        return replace(record, facts={**record.facts, KEEP: kept})


def say(store: Store, keep: np.ndarray | pa.ChunkedArray) -> Shard:
    return add_shard(store, pa.table({KEEP: keep}))


def verdicts_of(done: Pass) -> Iterator[Verdict]:
    """Those of a `Counted` job."""
    for shard, record in done.known():
        yield Verdict(shard, record.facts[KEEP], next(iter(record.shards), None))


def picked(
    done: Pass, reason: str | None, verdicts: Iterable[Verdict] | None = None, *, kept: bool = True
) -> Draft:
    """The rows that the verdicts keep, or the others. A shard that keeps all stays just as it is.

    With a `reason`, the rest count as dropped.
    """
    names = done.rows.schema.names
    judged = list(verdicts_of(done) if verdicts is None else verdicts)
    chosen = [(v.shard, own) for v in judged if (own := v.rows(names, kept=kept))]
    found = iter(with_digests(done.work, [own for shard, own in chosen if own is not shard]))
    shards = [shard if own is shard else next(found) for shard, own in chosen]
    dropped = (verdict.rows(names, kept=not kept) for verdict in judged if reason)
    output = Output(
        schema=done.rows.output.schema,
        shards=tuple(filter(None, shards)),
        set_aside=done.set_aside(),
        dropped=tuple(filter(None, dropped)),
        facts={REASON: reason} if reason else {},
    )
    draft = done.account()
    unknown = draft.unknown + shards.count(None)
    return replace(draft, output=output, unknown=unknown, rows_dropped=output.rows_dropped)


def with_matches(draft: Draft, matches: Iterable[Shard], among: Iterable[Shard]) -> Draft:
    """`matches` has a row for each dropped one, which numbers a row `among` those shards."""
    if not draft.output.dropped:
        return draft
    return replace(draft, output=replace(draft.output, matches=(*matches,), matched=(*among,)))
