"""The config of `dedup`, and its three steps: signatures, decisions and verdicts."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from typing import Annotated, Self

from pydantic import Field, model_validator

from shardline.cluster.job import Unit
from shardline.cluster.scheduling.backlog import TASK_BYTES
from shardline.config.base import Section, SomeNames
from shardline.digests import digest_of
from shardline.lineage import Fingerprint
from shardline.stages.base.columns import require_columns, require_text
from shardline.stages.base.exchanging import digests_so_far, done_before, per_partition
from shardline.stages.base.selecting import KEEP, Verdict, picked, with_matches
from shardline.stages.base.shardwise import Pass
from shardline.stages.base.stage import SplitStage
from shardline.stages.base.work import Draft, Rows, Work
from shardline.stages.dedup.decisions import REPEATS, DecideJob, Stretch, VerdictJob
from shardline.stages.dedup.signatures import SIGNATURES, Exact, Near, SignJob
from shardline.store import Blob, Shard
from shardline.tables import exchange

STRETCH_SHARDS = 8


class Dedup(Section):
    key: SomeNames | None = None
    near: str | None = None
    threshold: Annotated[float, Field(ge=0.2, le=1)] = 0.8
    ngram: Annotated[int, Field(ge=1, le=1000)] = 5

    @model_validator(mode="after")
    def _is_exact_or_near(self) -> Self:
        if (self.key is None) == (self.near is None):
            raise ValueError("give either `key`, a list of columns, or `near`, a column of text")
        if self.key and {"threshold", "ngram"} & self.model_fields_set:
            raise ValueError("`threshold` and `ngram` are for `near`. Remove them")
        return self


class DedupStage(SplitStage):
    key = "dedup"

    dedup: Dedup

    def draft(self, work: Work) -> Draft:
        dedup, rows = self.dedup, work.rows()
        if dedup.near is None:
            reason = f"repeats the {', '.join(dedup.key or ())} of an earlier row"
            rows = require_columns(rows, dedup.key or (), "dedup.key")
            method: Exact | Near = Exact(tuple(dict.fromkeys(dedup.key or ())))
        else:
            reason = f"nearly repeats the {dedup.near} of an earlier row"
            rows = require_text(rows, dedup.near, "dedup.near")
            method = Near(dedup.near, dedup.threshold, dedup.ngram)
        found = find_repeats(work, rows, method, self.revised(Fingerprint()))
        if found.verdicts is None:
            return found.signed.waiting()
        draft = picked(found.signed, reason, found.verdicts)
        return with_matches(draft, found.matches, found.signed.rows.shards)


@dataclass(frozen=True)
class Repeats:
    """A verdict for each shard, or None in a plan that cannot tell."""

    signed: Pass
    verdicts: list[Verdict] | None = None
    matches: tuple[Shard, ...] = ()


def find_repeats(work: Work, rows: Rows, method: Exact | Near, fingerprint: Fingerprint) -> Repeats:
    fingerprint = fingerprint.with_settings(method.settings)
    signed = Pass.over(work, rows, fingerprint, method.reads).run(SignJob(method))
    signatures = [record.files[SIGNATURES] for _, record in signed.known()]
    since, before = done_before(signed, "decide")
    repeats = [record.files[REPEATS] for record in before]
    decide = partial(DecideJob, signatures, method.agreeing, since, repeats)
    decided = per_partition(signed, decide, "decide")
    if decided is None:
        return Repeats(signed)
    shards, so_far = signed.rows.shards, digests_so_far(signed)
    units = [
        Unit(digest_of(so_far[stop], "verdicts", start), stretch, TASK_BYTES)
        for start, stop, stretch in _stretches([shard.rows for shard in shards], signatures)
    ]
    records = work.do(VerdictJob([record.files[REPEATS] for record in decided]), units)
    if None in records:
        return Repeats(signed)
    made = list(filter(None, records))
    said = (shard for record in made for shard in record.shards)
    counts = (kept for record in made for kept in record.facts[KEEP])
    verdicts = [
        Verdict(shard, kept, None if kept == shard.rows else next(said))
        for shard, kept in zip(shards, counts, strict=True)
    ]
    return Repeats(signed, verdicts, tuple(shard for record in made for shard in record.matches))


def _stretches(rows: list[int], signatures: list[Blob]) -> Iterator[tuple[int, int, Stretch]]:
    """Runs of a few shards, with at most about as many rows as a partition has entries."""
    start = first_row = held = 0
    for stop, count in enumerate(rows, 1):
        held += count
        if held >= exchange.PARTITION_ENTRIES or stop in (start + STRETCH_SHARDS, len(rows)):
            yield start, stop, Stretch(signatures[start:stop], first_row, held)
            start, first_row, held = stop, first_row + held, 0
