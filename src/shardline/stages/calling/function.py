"""A stage that is one function of a batch, with a budget for the rows that it fails on."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any, Self

import pyarrow as pa
from pydantic import NonNegativeFloat, model_validator

from shardline.cluster.job import Job
from shardline.errors import ConfigError, StageError
from shardline.stages.base.shardwise import Pass, ShardwiseStage
from shardline.stages.base.work import Rows, Work
from shardline.stages.calling.batched import BatchedStage, fitted
from shardline.stages.calling.failures import over_budget
from shardline.stages.calling.job import CallJob, RetryJob
from shardline.stages.per_row.job import DRAWS, RowJob, RowRetryJob
from shardline.stages.per_row.planning import keyed, shelf_for
from shardline.stages.per_row.typed import Typed
from shardline.usercode.calls import asks_for_rng, check_function
from shardline.usercode.project import Project
from shardline.usercode.results import Function, Mapped


class FunctionStage(BatchedStage, ShardwiseStage):
    batched: bool = True
    per_row: bool = False
    max_bad_rows: NonNegativeFloat = 0

    def apply(self, function: Function, table: pa.Table) -> Mapped:
        """On a worker: what the function makes of one batch."""
        raise NotImplementedError

    def apply_per_row(self, function: Function, table: pa.Table) -> Typed:
        """The same with each row's own types, for a kind whose rows may differ in those."""
        return Typed.of(self.apply(function, table).table)

    def settings(self) -> dict[str, Any]:
        settings = super().settings()
        if self.per_row:
            del settings["batch_size"]
            settings["per_row"] = True
        return settings

    def check_code(self, project: Project, split: str) -> None:
        check_function(project.code, self, positional=1)
        if self.per_row and self.batched and asks_for_rng(project.code, self):
            raise ConfigError(f"{self.target} takes `rng`. {DRAWS}")

    def call_on(
        self,
        work: Work,
        rows: Rows,
        unread: Sequence[str] = (),
        wrap: Callable[[Job], Job] = lambda job: job,
    ) -> Pass:
        """The function's pass over `rows`. Its rows must line up with the `unread` columns."""
        code, fingerprint = self.bind(work)
        budget = self.bad_rows_allowed(rows.likely_count)
        todo = Pass.over(work, rows, fingerprint, self.reads, fitted(code))
        job: Job
        retry: Job
        if self.per_row:
            todo = keyed(todo)
            shelf = shelf_for(todo, fitted(code), is_cached=self.cache)
            by_row = RowJob(self, code, budget, shelf)
            job, retry = by_row, RowRetryJob(by_row)
        else:
            by_batch = CallJob(self, code, budget, tuple(unread))
            job, retry = by_batch, RetryJob(by_batch)
        done = todo.run(wrap(job))
        is_over = _failed(done) > budget and not done.rows.unknown
        if is_over or work.project.retries_set_aside:
            _retry(done, wrap(retry))
        if _failed(done) > budget and not done.account().unknown:
            raise StageError(over_budget(budget))
        return done

    def bad_rows_allowed(self, rows: int) -> int:
        """The error budget for `rows` rows. Below 1, `max_bad_rows` is a share of them."""
        return int(self.max_bad_rows * rows if self.max_bad_rows < 1 else self.max_bad_rows)

    @model_validator(mode="after")
    def _rows_are_not_arrow(self) -> Self:
        if not self.batched and self.batch_format == "arrow":
            raise ValueError("batched: false takes batch_format python or numpy, not arrow")
        return self


def _failed(done: Pass) -> int:
    return sum(record.rows_set_aside for _, record in done.known())


def _retry(done: Pass, job: Job) -> None:
    """Try again the rows that earlier runs set aside."""
    again = {
        place: replace(unit, input=(unit.input, record))
        for place, (unit, record) in enumerate(zip(done.units, done.records, strict=True))
        if record and record.set_aside and unit.key not in done.work.missed
    }
    for place, record in zip(again, done.work.redo(job, [*again.values()]), strict=True):
        done.records[place] = record
    if again:
        done.work.reasons.append("rows that were set aside are tried again")
