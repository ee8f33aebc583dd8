"""`fit`: one value from a whole split. Each shard gives a partial result, and those are merged."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import islice
from typing import Any

from shardline.cluster.job import Site, Unit, name_rows
from shardline.config.base import Target
from shardline.digests import digest_of
from shardline.errors import DataError, StageError
from shardline.formats.values import encode_value
from shardline.stages.base.shardwise import Pass
from shardline.stages.base.stage import Graph, Splits, Step, require_splits
from shardline.stages.base.work import Draft, Work
from shardline.stages.calling.batched import BatchedStage, fitted
from shardline.store import VALUE, Blob, Output, Record, Shard
from shardline.tables import read_shard, read_value
from shardline.usercode.batches import as_batch
from shardline.usercode.calls import check_fit
from shardline.usercode.code import UserCode, blame, retrying
from shardline.usercode.project import Project
from shardline.usercode.randomness import with_rng
from shardline.usercode.snapshots import snapshot

MERGED_AT_ONCE = 16


class FitStage(BatchedStage):
    key = "fit"
    gives_rows = False

    fit: Target
    split: str = "train"

    def steps(self, inputs: Sequence[Splits], graph: Graph) -> list[Step]:
        require_splits([self.split], inputs[0])
        return [Step(self.name, self.split, self, (inputs[0][self.split],), graph.values([self]))]

    def check_code(self, project: Project, split: str) -> None:
        check_fit(project.code, self)

    def draft(self, work: Work) -> Draft:
        code, fingerprint = self.bind(work)
        done = Pass.over(work, work.rows(), fingerprint, self.reads, fitted(code))
        if (draft := done.run(PartialJob(self, code)).account()).unknown:
            return draft
        partials = [record.files[VALUE] for _, record in done.known()]
        if not partials:
            raise DataError(f"the split {self.split} has no rows to fit on. Check earlier stages.")
        key = digest_of("merge", fingerprint.digest, fitted(code), [p.checksum for p in partials])
        [merged] = work.do(MergeJob(self, code), [Unit(key, partials, 0)])
        if merged is None:
            return replace(draft, unknown=1)
        facts = {"rows": done.rows.output.rows}
        return replace(draft, output=Output(files=merged.files, facts=facts))


@dataclass(frozen=True)
class PartialJob:
    stage: FitStage
    code: UserCode

    def __call__(self, shard: Shard, site: Site) -> Record:
        built, stage = self.code.build(site), self.stage
        fit, table = built.target, read_shard(site.store, shard)

        def part(start: int) -> Any:
            rows = table.slice(start, stage.batch_size)
            seed = stage.seed, shard.digest, start
            where = f"on {name_rows(shard, start, start + len(rows))}"
            with built.seeded(*seed), blame(where):
                batch = as_batch(rows, stage.batch_format)
                return snapshot(fit.partial(batch, **with_rng(fit.partial, *seed)))

        starts = range(0, len(table), stage.batch_size)
        with self.code.running(site), built.seeded(stage.seed):
            value = _merge(fit, (retrying(partial(part, at), stage.retries) for at in starts))
        return _record(value, site)


@dataclass(frozen=True)
class MergeJob:
    stage: FitStage
    code: UserCode

    def __call__(self, partials: Sequence[Blob], site: Site) -> Record:
        built = self.code.build(site)
        fit, parts = built.target, (read_value(site.store, blob) for blob in partials)
        with self.code.running(site), built.seeded(self.stage.seed):
            value = _merge(fit, parts)
            if hasattr(fit, "finish"):
                with blame("in finish"):
                    if (value := fit.finish(value)) is None:
                        raise StageError("it returned None. Return the fitted value.")
        return _record(value, site)


def _merge(fit: Any, parts: Iterable[Any]) -> Any:
    """Merge in order and a few at a time, so that memory does not grow with their number."""
    remaining = iter(parts)
    merged: list[Any] = []
    while some := list(islice(remaining, MERGED_AT_ONCE)):
        with blame("in merge"):
            merged = [snapshot(fit.merge(merged + some))]
    return merged[0]


def _record(value: Any, site: Site) -> Record:
    return Record(files={VALUE: site.store.add_bytes([encode_value(value)], ".json")})
