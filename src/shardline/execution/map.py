"""A map stage's work on one shard."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import partial

import pyarrow as pa

from shardline.config import MapStage
from shardline.errors import DataError, StageError
from shardline.execution.job import Site, name_rows
from shardline.execution.results import map_batch, map_rows
from shardline.execution.user_code import UserCode, blame, retrying, with_rng
from shardline.execution.writer import ShardWriter, read_shard
from shardline.store import Record, Shard

ERROR_COLUMN = "_error"


@dataclass(frozen=True)
class MapJob:
    """Calls the function on each batch. Up to `budget` rows that it fails on are set aside."""

    stage: MapStage
    code: UserCode
    budget: int

    def __call__(self, shard: Shard, site: Site) -> Record:
        table = read_shard(site.store, shard)
        good, bad = ShardWriter(site.store), ShardWriter(site.store)
        apply, failures = self._applier(shard, table, site), 0
        with self.code.running(site):
            for start in range(0, len(table), self.stage.batch_size):
                stop = min(start + self.stage.batch_size, len(table))
                for row, result in self._isolating(apply, start, stop):
                    if isinstance(result, pa.Table):
                        with blame(f"on {name_rows(shard, start, stop)}"):
                            good.write(result)
                    elif (failures := failures + 1) > self.budget:
                        raise StageError(f"{over_budget(self.budget)} The last was {result}")
                    else:
                        bad.write(table.slice(row, 1).append_column(ERROR_COLUMN, [[_why(result)]]))
        return replace(good.finish(), set_aside=bad.finish().shards)

    def _applier(self, shard: Shard, table: pa.Table, site: Site) -> Callable[[int, int], pa.Table]:
        stage = self.stage
        function, keywords = self.code.build(site)
        mapper = map_batch if stage.batched else map_rows

        def apply(start: int, stop: int) -> pa.Table:
            seed = stage.seed, shard.digest, start, stop
            call = partial(function, **keywords, **with_rng(function, *seed))
            with self.code.seeded(site, *seed), blame(f"on {name_rows(shard, start, stop)}"):
                return mapper(call, table[start:stop], stage.batch_format, stage.remove_columns)

        return lambda start, stop: retrying(partial(apply, start, stop), stage.retries)

    def _isolating(
        self, apply: Callable[[int, int], pa.Table], start: int, stop: int
    ) -> Iterator[tuple[int, pa.Table | Exception]]:
        """The result for some rows. With a budget, a failing batch is halved down to its rows."""
        try:
            yield start, apply(start, stop)
        except (StageError, DataError) as error:
            if not self.budget or not _is_about_rows(error):
                raise
            if stop - start == 1:
                yield start, error
            else:
                yield from self._isolating(apply, start, (start + stop) // 2)
                yield from self._isolating(apply, (start + stop) // 2, stop)


def over_budget(budget: int) -> str:
    return f"more than {budget} rows failed. Mend them or raise `max_bad_rows`."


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
