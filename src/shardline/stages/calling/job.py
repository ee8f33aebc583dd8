"""A map stage's work on one shard."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import partial

import pyarrow as pa

from shardline.cluster.job import Site, name_rows
from shardline.config import MapStage
from shardline.errors import DataError, StageError
from shardline.store import Record, Shard
from shardline.tables.writer import ShardWriter, read_shard
from shardline.usercode.code import UserCode, blame, retrying, with_rng
from shardline.usercode.own_generators import noticing_draws
from shardline.usercode.results import map_batch, map_rows

ERROR_COLUMN = "_error"

GAPS = "gaps"
"""The name under `facts` of each failed row's place in the input, and of its gap in the output."""


@dataclass(frozen=True)
class MapJob:
    """Calls the function on each batch. Up to `budget` rows that it fails on are set aside."""

    stage: MapStage
    code: UserCode
    budget: int

    def __call__(self, shard: Shard, site: Site) -> Record:
        mapping = _Mapping(self, shard, site)
        with self.code.running(site):
            mapping.run(0, shard.rows)
        return mapping.finish()


@dataclass(frozen=True)
class RetryJob:
    """Tries the rows that a map set aside again, and puts their results into the gaps.

    Random numbers go by the batch, so a function that draws any gets its whole shard again.
    """

    first: MapJob

    def __call__(self, tried: tuple[Shard, Record], site: Site) -> Record:
        shard, record = tried
        if GAPS not in record.facts:
            return self.first(shard, site)
        tables = [read_shard(site.store, each) for each in record.shards]
        before = pa.concat_tables(tables or [pa.table({})])
        mapping, kept = _Mapping(self.first, shard, site), 0
        with self.first.code.running(site):
            for start, stop, gap in _runs(record.facts[GAPS]):
                mapping.keep(before[kept:gap])
                mapping.run(start, stop)
                kept = gap
        mapping.keep(before[kept:])
        return self.first(shard, site) if mapping.drew else mapping.finish()


class _Mapping:
    """One shard's output, as it grows."""

    def __init__(self, job: MapJob, shard: Shard, site: Site) -> None:
        self._stage, self._code, self._budget = job.stage, job.code, job.budget
        self._shard, self._site = shard, site
        self._table = read_shard(site.store, shard)
        self._function, self._keywords = job.code.build(site)
        self._good, self._bad = ShardWriter(site.store), ShardWriter(site.store)
        self._gaps: list[tuple[int, int]] = []
        self._rows = 0
        self.drew = False

    def run(self, first: int, end: int) -> None:
        for start in range(first, end, self._stage.batch_size):
            stop = min(start + self._stage.batch_size, end)
            for row, result in self._isolating(start, stop):
                if isinstance(result, pa.Table):
                    with blame(f"on {name_rows(self._shard, start, stop)}"):
                        self._good.write(result)
                    self._rows += len(result)
                else:
                    self._set_aside(row, result)

    def keep(self, rows: pa.Table) -> None:
        if len(rows):
            self._good.write(rows)
            self._rows += len(rows)

    def finish(self) -> Record:
        facts = {GAPS: self._gaps} if self._gaps and not self.drew else {}
        return replace(self._good.finish(), set_aside=self._bad.finish().shards, facts=facts)

    def _set_aside(self, row: int, error: Exception) -> None:
        self._gaps.append((row, self._rows))
        if len(self._gaps) > self._budget:
            raise StageError(f"{over_budget(self._budget)} The last was {error}")
        self._bad.write(self._table.slice(row, 1).append_column(ERROR_COLUMN, [[_why(error)]]))

    def _isolating(self, start: int, stop: int) -> Iterator[tuple[int, pa.Table | Exception]]:
        """The result for some rows. With a budget, a failing batch is halved down to its rows."""
        try:
            yield start, retrying(partial(self._apply, start, stop), self._stage.retries)
        except (StageError, DataError) as error:
            if not self._budget or not _is_about_rows(error):
                raise
            if stop - start == 1:
                yield start, error
            else:
                yield from self._isolating(start, (start + stop) // 2)
                yield from self._isolating((start + stop) // 2, stop)

    def _apply(self, start: int, stop: int) -> pa.Table:
        stage, shard = self._stage, self._shard
        seed = stage.seed, shard.digest, start, stop
        rng = with_rng(self._function, *seed)
        call = partial(self._function, **self._keywords, **rng)
        own = self._code.generators(self._site)
        mapper = map_batch if stage.batched else map_rows
        with self._code.seeded(self._site, *seed), blame(f"on {name_rows(shard, start, stop)}"):
            has_drawn = noticing_draws([*rng.values(), *own]) if self._budget else bool
            result = mapper(call, self._table[start:stop], stage.batch_format, stage.remove_columns)
            self.drew |= has_drawn()
        return result


def over_budget(budget: int) -> str:
    return f"more than {budget} rows failed. Mend them or raise `max_bad_rows`."


def _runs(gaps: list[list[int]]) -> list[list[int]]:
    """The start, stop and gap of each run of neighbouring rows."""
    runs: list[list[int]] = []
    for row, gap in gaps:
        if runs and runs[-1][1] == row:
            runs[-1][1] += 1
        else:
            runs.append([row, row + 1, gap])
    return runs


def _is_about_rows(error: Exception) -> bool:
    """Whether other rows could fare better. They cannot after a refusal, or without memory."""
    cause = error.__cause__
    return isinstance(error, DataError) or (
        cause is not None and not isinstance(cause, MemoryError)
    )


def _why(error: Exception) -> str:
    """Why a row failed, with no path in it: the same on every machine."""
    cause = error.__cause__
    return f"{type(cause).__name__}: {cause}" if cause else str(error).partition(": ")[2]
