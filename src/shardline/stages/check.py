"""`check`: stops the run when a split breaks a rule. Rows that pass go on as they are."""

import json
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Self

from pydantic import Field, NonNegativeFloat, NonNegativeInt, model_validator

from shardline.config.base import Name, Names, Section, SomeNames
from shardline.errors import DataError
from shardline.formats.display.samples import sample_rows, visible
from shardline.lineage import Fingerprint
from shardline.stages.base.columns import require_columns
from shardline.stages.base.selecting import Verdict, verdicts_of
from shardline.stages.base.stage import SplitStage
from shardline.stages.base.work import Draft, Rows, Work
from shardline.stages.dedup.signatures import Exact
from shardline.stages.dedup.stage import find_repeats
from shardline.stages.where import Sql, judged
from shardline.store import Manifest, Output
from shardline.tables import read_shard
from shardline.warning import warn

SAMPLE_ROWS = 3
SAMPLE_COLUMNS = 8
_OTHERS = ("unique", "min_rows", "max_rows", "max_change")


class Check(Section):
    rules: dict[Name, Sql] = Field(default_factory=dict)
    unique: SomeNames | None = None
    min_rows: NonNegativeInt | None = None
    max_rows: NonNegativeInt | None = None
    max_change: NonNegativeFloat | None = None
    warn: Names = ()

    @model_validator(mode="after")
    def _checks_something(self) -> Self:
        names = [*self.rules, *(name for name in _OTHERS if getattr(self, name) is not None)]
        if not names:
            raise ValueError(f"give `rules`, or one of {', '.join(_OTHERS)}")
        if unknown := set(self.warn).difference(names):
            raise ValueError(f"`warn` names {min(unknown)!r}. The checks are {', '.join(names)}")
        return self


@dataclass(frozen=True)
class Breach:
    """A failed check. `verdicts` keep the rows that pass. Failed rows show `columns` first."""

    name: str
    problem: str
    verdicts: Sequence[Verdict] = ()
    columns: Sequence[str] = ()


class CheckStage(SplitStage):
    key = "check"
    is_gate = True

    check: Check

    def draft(self, work: Work) -> Draft:
        rows, check = work.rows(), self.check
        fingerprint = self.revised(Fingerprint()).with_settings(check.model_dump())
        breaches, drafts = self._by_row(work, rows)
        run = max((draft.shards_run for draft in drafts), default=rows.unknown)
        shards = len(rows.shards) + rows.unknown
        # Until it is known to pass, it gives no rows.
        output = Output(schema=rows.output.schema)
        pending = Draft(fingerprint, output, run, shards - run, unknown=max(1, shards))
        if rows.unknown or any(draft.unknown for draft in drafts):
            return pending
        breaches += self._by_count(work, rows.output.rows)
        is_preview = work.project.first_files is not None
        failed = [breach for breach in breaches if not (breach.name in check.warn or is_preview)]
        for breach in (breach for breach in breaches if breach not in failed):
            warn(f"in {work.step.split}, {breach.problem}.")
        if failed:
            if work.executor is None:
                work.reasons += [f"it will fail: {breach.problem}" for breach in failed]
                return pending
            lines = (line for breach in failed for line in _lines(work, rows, breach))
            heading = f"it failed {', '.join(breach.name for breach in failed)}:"
            raise DataError("\n".join([heading, *lines, "The last good version stays in place."]))
        rows_run = max((draft.rows_run for draft in drafts), default=0)
        output = replace(output, shards=rows.shards)
        return Draft(fingerprint, output, run, shards - run, 0, rows_run, output.rows - rows_run)

    def _by_row(self, work: Work, rows: Rows) -> tuple[list[Breach], list[Draft]]:
        found, drafts = [], []
        for name, rule in self.check.rules.items():
            done = judged(work, rule)
            problem = f"break the rule {name} ({rule})"
            found.append(Breach(name, problem, [*verdicts_of(done)], done.reads or ()))
            drafts.append(done.account())
        if key := self.check.unique:
            keyed = require_columns(rows, key, "check.unique")
            repeats = find_repeats(work, keyed, Exact(key), self.revised(Fingerprint()))
            problem = f"repeat the {', '.join(key)} of an earlier row"
            found.append(Breach("unique", problem, repeats.verdicts or (), key))
            signed = repeats.signed
            drafts.append(signed.waiting() if repeats.verdicts is None else signed.account())
        return [
            replace(breach, problem=f"{count:,} of {rows.output.rows:,} rows {breach.problem}")
            for breach in found
            if (count := sum(verdict.shard.rows - verdict.kept for verdict in breach.verdicts))
        ], drafts

    def _by_count(self, work: Work, rows: int) -> Iterator[Breach]:
        check, there = self.check, f"there are {rows:,} rows"
        if work.project.first_files:  # a preview has only a few
            return
        if check.min_rows is not None and rows < check.min_rows:
            yield Breach("min_rows", f"{there}, and min_rows is {check.min_rows:,}")
        if check.max_rows is not None and rows > check.max_rows:
            yield Breach("max_rows", f"{there}, and max_rows is {check.max_rows:,}")
        if check.max_change is None or work.force:
            return
        last = self._last_good(work)
        if last and abs(rows - last.rows) > check.max_change * last.rows:
            yield Breach(
                "max_change",
                f"{there} after {last.rows:,}, and max_change is {check.max_change:g} "
                f"(to accept that, run with `--force {self.name}`)",
            )

    def _last_good(self, work: Work) -> Manifest | None:
        """The version that `max_change` compares with.

        Rows that have passed before are not compared again, except to repeat a warning.
        """
        ids = work.store.versions(work.project.name, self.name, work.step.split)
        given = work.parents[work.step.inputs[0]].manifest
        versions, latest = filter(None, map(work.store.manifest, ids)), None
        for version in versions:
            if given and version.digest == given.digest:
                return (latest or next(versions, None)) if "max_change" in self.check.warn else None
            latest = latest or version
        return latest


def _lines(work: Work, rows: Rows, breach: Breach) -> Iterator[str]:
    """What is wrong, and the first rows that it is wrong in."""
    yield f"- {breach.problem}."
    names = [*dict.fromkeys([*breach.columns, *rows.schema.names])][:SAMPLE_COLUMNS]
    left = SAMPLE_ROWS
    for verdict in breach.verdicts:
        if left > 0 and (bad := verdict.rows(rows.schema.names, kept=False)):
            for row in sample_rows(read_shard(work.store, bad, names), left):
                yield visible(f"    {bad.origin}: {json.dumps(row, ensure_ascii=False)}")
            left -= bad.rows
