"""A `per_row` function's work on one shard."""

from dataclasses import dataclass, replace
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np

from shardline.cluster.job import Site, name_rows
from shardline.errors import StageError
from shardline.stages.base.shardwise import REUSED
from shardline.stages.calling.failures import ERROR_COLUMN, isolating, over_budget, why
from shardline.stages.per_row.ledger import LEDGER, write_ledger
from shardline.stages.per_row.results import Results
from shardline.stages.per_row.shelf import Shelf
from shardline.stages.per_row.typed import Typed
from shardline.store import Record, Shard
from shardline.store.layout import SHELF
from shardline.tables import Given, ShardWriter
from shardline.tables.hashing import Hashes, hash_rows
from shardline.tables.reading import RowNumbers, take
from shardline.usercode.code import Built, UserCode, blame

if TYPE_CHECKING:
    from shardline.stages.calling.function import FunctionStage

DRAWS = (
    "With `per_row`, random numbers are seeded by the row, which a batch cannot be. Set "
    "`batched: false`, or take `per_row` out."
)


@dataclass(frozen=True)
class Keyed:
    """A shard, and the key that its result will be filed under."""

    shard: Shard
    key: str

    @property
    def rows(self) -> int:
        return self.shard.rows


@dataclass(frozen=True)
class RowJob:
    """Runs the distinct rows that are not on the `shelf`, and sets up to `budget` rows aside."""

    stage: "FunctionStage"
    code: UserCode
    budget: int
    shelf: Shelf

    def __call__(self, keyed: Keyed, site: Site) -> Record:
        return _Rows(self, keyed, site, isolates=self.budget > 0).make()


@dataclass(frozen=True)
class RowRetryJob:
    """Tries the rows that were set aside again. The shard's own result has all the others."""

    first: RowJob

    def __call__(self, tried: tuple[Keyed, Record], site: Site) -> Record:
        keyed, shelf = tried[0], self.first.shelf
        job = replace(self.first, shelf=replace(shelf, keys=(keyed.key, *shelf.keys)))
        return _Rows(job, keyed, site, isolates=True).make()


class _Rows:
    """Of equal rows, the first stands for all."""

    def __init__(self, job: RowJob, keyed: Keyed, site: Site, *, isolates: bool) -> None:
        self._job, self._stage, self._site, self._isolates = job, job.stage, site, isolates
        self._shard, self._key = keyed.shard, keyed.key
        self._given = Given.read(site.store, keyed.shard)
        self._hashes = hash_rows(self._given.table)
        self._distinct, self._first = _firsts(self._hashes)
        self._results = Results(site.store, self._given.table, job.stage.batch_format)
        self._errors: dict[int, str] = {}

    def make(self) -> Record:
        store, shelf, distinct = self._site.store, self._job.shelf, self._distinct
        shelf.fill(store, self._hashes, distinct, self._results)
        if len(missing := distinct[~self._results.has(distinct)]):
            self._run(missing)
        is_good = self._results.has(self._first)
        good, listed = np.flatnonzero(is_good), distinct[is_good[distinct]]
        types = self._results.types(listed)  # as the function gave them: before they are written
        ledger = write_ledger(store, self._hashes[listed], np.searchsorted(good, listed), types)
        record = replace(
            self._write(good),
            set_aside=self._set_aside(np.flatnonzero(~is_good)),
            files={LEDGER: ledger},
            facts={SHELF: shelf.name, REUSED: self._shard.rows - len(missing)},
        )
        if self._stage.cache:
            shelf.add(store, self._key)
        return record

    def _run(self, rows: RowNumbers) -> None:
        stage, budget = self._stage, self._job.budget
        built = self._job.code.build(self._site)
        copies, failed = np.bincount(self._first), 0
        with self._job.code.running(self._site):
            for start in range(0, len(rows), stage.batch_size):
                batch = rows[start : start + stage.batch_size]
                apply = partial(self._apply, built)
                for some, result in isolating(apply, batch, stage.retries, self._isolates):
                    if not isinstance(result, Exception):
                        self._results.add(some, result)
                    elif (failed := failed + copies[some[0]]) > budget:
                        raise StageError(f"{over_budget(budget)} The last was {result}")
                    else:
                        self._errors[some[0]] = why(result)

    def _apply(self, built: Built, rows: RowNumbers) -> Typed:
        stage, table = self._stage, take(self._given.table, rows)
        at_hand, waiting = rows, iter(rows[:, None])

        def on_row(row: Any) -> Any:
            nonlocal at_hand
            at_hand = next(waiting)
            rng = built.seed(stage.seed, self._hashes[at_hand[0]].tolist())
            result = built.target(row, **built.keywords, **rng)
            at_hand = rows
            return result

        def on_batch(batch: Any) -> Any:
            has_drawn = built.noticing_draws({})
            result = built.target(batch, **built.keywords)
            if has_drawn():
                raise StageError(f"the function drew random numbers. {DRAWS}")
            return result

        span = range(rows[0], rows[-1] + 1) if self._isolates else None
        with blame(lambda: f"on {self._name(at_hand)}", span):
            return stage.apply_per_row(on_batch if stage.batched else on_row, table)

    def _name(self, rows: RowNumbers) -> str:
        start, stop = int(rows[0]), int(rows[-1]) + 1
        named = name_rows(self._shard, start, stop)
        return named if len(rows) == stop - start else f"{len(rows)} of {named}"

    def _write(self, rows: RowNumbers) -> Record:
        writer = ShardWriter(self._site.store, given=self._given, by_column=True)
        if len(rows):
            with blame(f"on {name_rows(self._shard)}"):
                for window, table in self._results.tables(self._first[rows]):
                    writer.write(table, rows[window])
        return writer.finish()

    def _set_aside(self, rows: RowNumbers) -> tuple[Shard, ...]:
        writer = ShardWriter(self._site.store, given=self._given, by_column=True)
        if len(rows):
            errors = [self._errors[first] for first in self._first[rows]]
            writer.write(take(self._given.table, rows).append_column(ERROR_COLUMN, [errors]), rows)
        return writer.finish().shards


def _firsts(hashes: Hashes) -> tuple[RowNumbers, RowNumbers]:
    """The rows that repeat no earlier one, and for each row the first that equals it."""
    _, first, inverse = np.unique(hashes.view("V16")[:, 0], return_index=True, return_inverse=True)
    return np.sort(first), first[inverse]
