"""A fit stage's work: a partial result for each shard, then one merge of them all."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import islice
from typing import Any

from shardline.cluster.job import Site, name_rows
from shardline.config import FitStage
from shardline.errors import StageError
from shardline.formats.values import encode_value
from shardline.store import VALUE, Blob, Record, Shard
from shardline.tables.writer import read_shard, read_value
from shardline.usercode.batches import as_batch
from shardline.usercode.code import UserCode, blame, retrying, with_rng
from shardline.usercode.snapshots import snapshot

MERGED_AT_ONCE = 16


@dataclass(frozen=True)
class PartialJob:
    stage: FitStage
    code: UserCode

    def __call__(self, shard: Shard, site: Site) -> Record:
        fit, _ = self.code.build(site)
        table, stage = read_shard(site.store, shard), self.stage

        def part(start: int) -> Any:
            rows = table.slice(start, stage.batch_size)
            seed = stage.seed, shard.digest, start
            where = f"on {name_rows(shard, start, start + len(rows))}"
            with self.code.seeded(site, *seed), blame(where):
                batch = as_batch(rows, stage.batch_format)
                return snapshot(fit.partial(batch, **with_rng(fit.partial, *seed)))

        starts = range(0, len(table), stage.batch_size)
        with self.code.running(site), self.code.seeded(site, stage.seed):
            value = _merge(fit, (retrying(partial(part, at), stage.retries) for at in starts))
        return _record(value, site)


@dataclass(frozen=True)
class MergeJob:
    stage: FitStage
    code: UserCode

    def __call__(self, partials: Sequence[Blob], site: Site) -> Record:
        fit, _ = self.code.build(site)
        parts = (read_value(site.store, blob) for blob in partials)
        with self.code.running(site), self.code.seeded(site, self.stage.seed):
            value = _merge(fit, parts)
            if hasattr(fit, "finish"):
                with blame("in finish"):
                    value = _returned(fit.finish(value))
        return _record(value, site)


def _merge(fit: Any, parts: Iterable[Any]) -> Any:
    """Merge in order and a few at a time, so that memory does not grow with their number."""
    remaining = iter(parts)
    merged: list[Any] = []
    while some := list(islice(remaining, MERGED_AT_ONCE)):
        with blame("in merge"):
            merged = [snapshot(fit.merge(merged + some))]
    return merged[0]


def _returned(value: Any) -> Any:
    if value is None:
        raise StageError("it returned None. Return the fitted value.")
    return value


def _record(value: Any, site: Site) -> Record:
    return Record(files={VALUE: site.store.add_bytes([encode_value(value)], ".json")})
