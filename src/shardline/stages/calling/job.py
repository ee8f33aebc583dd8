"""A function's work on one shard."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import TYPE_CHECKING

import numpy as np
import pyarrow as pa

from shardline.cluster.job import Site, name_rows
from shardline.errors import DataError, StageError
from shardline.stages.calling.failures import ERROR_COLUMN, isolating, over_budget, why
from shardline.store import Record, Shard
from shardline.tables import Given, ShardWriter, inherit, read_shard
from shardline.tables.reading import RowNumbers, row_numbers
from shardline.usercode.code import UserCode, blame, raise_blamed
from shardline.usercode.results import Mapped

if TYPE_CHECKING:
    from shardline.stages.calling.function import FunctionStage

GAPS = "gaps"
"""The name under `facts` of each failed row's place in the input, and of its gap in the output."""
RESHAPED = "reshaped"
"""The name under `facts` that marks rows which cannot be traced to those of the input."""


@dataclass(frozen=True)
class CallJob:
    """Calls the function on each batch. Up to `budget` rows that it fails on are set aside.

    `unread` are the columns that it does not get, and that its rows must line up with.
    """

    stage: "FunctionStage"
    code: UserCode
    budget: int
    unread: tuple[str, ...]

    def __call__(self, shard: Shard, site: Site) -> Record:
        calls = _Calls(self, shard, site, isolates=self.budget > 0)
        with self.code.running(site):
            calls.run(0, shard.rows)
        return calls.finish()


@dataclass(frozen=True)
class RetryJob:
    """Tries the rows that were set aside again, and puts their results into the gaps.

    Random numbers go by the batch, so a function that draws any gets its whole shard again.
    """

    first: CallJob

    def __call__(self, tried: tuple[Shard, Record], site: Site) -> Record:
        shard, record = tried
        if GAPS not in record.facts:
            return self.first(shard, site)
        before = _output(record, shard, site)
        calls, kept = _Calls(self.first, shard, site, isolates=True), 0
        with self.first.code.running(site):
            for start, stop, gap in _runs(record.facts[GAPS]):
                calls.keep(before, kept, gap)
                calls.run(start, stop)
                kept = gap
        calls.keep(before, kept, len(before.table))
        return self.first(shard, site) if calls.drew else calls.finish()


class _Calls:
    """One shard's output, as it grows."""

    def __init__(self, job: CallJob, shard: Shard, site: Site, *, isolates: bool) -> None:
        self._isolates = isolates
        self._job, self._stage, self._shard = job, job.stage, shard
        given = Given.read(site.store, shard)
        self._table = given.table
        self._built = job.code.build(site)
        self._good, self._bad = (ShardWriter(site.store, given=given) for _ in range(2))
        self._gaps: list[tuple[int, int]] = []
        self._rows = 0
        self._is_reshaped = self.drew = False

    def run(self, first: int, end: int) -> None:
        for start in range(first, end, self._stage.batch_size):
            stop = min(start + self._stage.batch_size, end)
            rows, retries = range(start, stop), self._stage.retries
            for some, result in isolating(self._apply, rows, retries, self._isolates):
                row = some.start
                if isinstance(result, Exception):
                    self._set_aside(row, result)
                    continue
                origins = result.origins
                try:  # unwatched: `timeout` is for the function, and not for a slow store
                    self._write(result.table, None if origins is None else origins + row)
                except Exception as error:
                    raise_blamed(f"on {name_rows(self._shard, start, stop)}", error)

    def keep(self, before: Mapped, start: int, stop: int) -> None:
        if start < stop:
            origins = before.origins
            self._write(before.table[start:stop], None if origins is None else origins[start:stop])

    def finish(self) -> Record:
        facts: dict[str, object] = {RESHAPED: True} if self._is_reshaped else {}
        if self._gaps and not self.drew:
            facts[GAPS] = self._gaps
        return replace(self._good.finish(), set_aside=self._bad.finish().shards, facts=facts)

    def _write(self, table: pa.Table, origins: RowNumbers | None) -> None:
        if origins is None and len(table):
            self._is_reshaped = True
            _refuse_left_over(self._job.unread)
        self._good.write(table, origins)
        self._rows += len(table)

    def _set_aside(self, row: int, error: Exception) -> None:
        self._gaps.append((row, self._rows))
        if len(self._gaps) > self._job.budget:
            raise StageError(f"{over_budget(self._job.budget)} The last was {error}")
        failed = self._table.slice(row, 1).append_column(ERROR_COLUMN, [[why(error)]])
        self._bad.write(failed, np.array([row]))

    def _apply(self, rows: range) -> Mapped:
        start, stop = rows.start, rows.stop
        built, shard = self._built, self._shard
        rng = built.seed(self._stage.seed, shard.digest, start, stop)
        has_drawn = built.noticing_draws(rng) if self._isolates else bool
        with blame(f"on {name_rows(shard, start, stop)}", rows if self._isolates else None):
            call = partial(built.target, **built.keywords, **rng)
            result = self._stage.apply(call, self._table[start:stop])
        self.drew |= has_drawn()
        return result


def check_lined_up(record: Record, unread: Sequence[str]) -> None:
    """For a result that was made when there were no other columns."""
    if record.facts.get(RESHAPED):
        _refuse_left_over(unread)


def _refuse_left_over(unread: Sequence[str]) -> None:
    if unread:
        raise DataError(
            "the function gave another number of rows than it got, so the columns that it does "
            f"not read no longer fit. Add `remove_columns: [{', '.join(unread)}]`, or list them "
            "under `reads` and return them. To drop rows, use a `filter` stage."
        )


def _output(record: Record, given: Shard, site: Site) -> Mapped:
    tables = [read_shard(site.store, inherit(shard, given)) for shard in record.shards]
    table = pa.concat_tables(tables or [pa.table({})])
    picks = (row_numbers(site.store, [shard.taken]) for shard in record.shards if shard.taken)
    origins = [rows for rows in picks if rows is not None]
    is_traced = origins and len(origins) == len(tables)
    return Mapped(table, np.concatenate(origins) if is_traced else None)


def _runs(gaps: list[list[int]]) -> list[list[int]]:
    """The start, stop and gap of each run of neighbouring rows."""
    runs: list[list[int]] = []
    for row, gap in gaps:
        if runs and runs[-1][1] == row:
            runs[-1][1] += 1
        else:
            runs.append([row, row + 1, gap])
    return runs
