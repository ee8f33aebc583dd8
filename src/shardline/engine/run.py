"""Planning and running a pipeline. The flows and the Python API both come down to this."""

import os
import uuid
from collections.abc import Iterable, Iterator, Mapping
from concurrent.futures import Future, ThreadPoolExecutor, as_completed
from contextlib import contextmanager
from graphlib import TopologicalSorter

from shardline.cluster.connection import INLINE, open_cluster
from shardline.cluster.fanout import Executor
from shardline.cluster.job import Site
from shardline.config import TRAIN
from shardline.engine.overlap import Overlap
from shardline.engine.pipeline import Pipeline
from shardline.engine.report import EvaluationReport, Report, StageReport, TrainReport
from shardline.engine.resolver import Outcome, Resolver
from shardline.engine.versions.recording import record, start_history
from shardline.errors import StoppedError
from shardline.stages.base.stage import Step
from shardline.startup import collecting_no_garbage
from shardline.store import MODEL, Store, claiming, manifest_path, replacements

STEPS_AT_ONCE = 16


def plan_steps(pipeline: Pipeline, steps: Iterable[Step]) -> Report:
    """What building `steps` would do and why. It starts nothing and writes nothing to the store."""
    resolver = Resolver(pipeline)
    with collecting_no_garbage():
        return _report(pipeline.store, list(map(resolver.resolve, steps)))


class Run:
    """One pass over some steps of a pipeline, which its caller builds in their order.

    Steps whose parents are built may be built side by side, and one that failed may be tried again.
    The caller stops the others once a failure is final.
    """

    def __init__(
        self,
        pipeline: Pipeline,
        steps: list[Step],
        executor: Executor,
        plan: Resolver | None = None,
    ) -> None:
        """A `plan` is one that has found every step cached. Its outcomes are the run's."""
        self.pipeline = pipeline
        self.steps = steps
        self._executor = executor
        self.is_cached = plan is not None
        self._resolver = plan or Resolver(pipeline, executor)
        self.overlap = Overlap(steps, self._resolver, executor)
        self._failures: dict[Step | None, Exception] = {}

    def build(self, step: Step) -> Outcome:
        try:
            self._executor.check_running()
            if self.is_cached:
                return self.outcomes[step]
            if not all(parent in self.outcomes for parent in step.awaited):
                raise StoppedError("An earlier stage is not built. Finished shards are kept.")
            with self.overlap.turn_of(step) as relay:
                outcome = self._resolver.resolve(step, relay)
            if all(other in self.outcomes for other in self.steps if other.name == step.name):
                self._resolver.finish(step.name)
        except StoppedError:
            raise
        except Exception as error:
            self._failures[step] = error
            raise
        self._failures.pop(step, None)
        return outcome

    def build_all(self) -> Report:
        """Inline, it uses the caller's thread, for a debugger."""
        if self.is_cached or self.pipeline.config.cluster == INLINE:
            for step in self.steps:
                self.build(step)
        else:
            with ThreadPoolExecutor(STEPS_AT_ONCE, "step") as threads:
                try:
                    _build_side_by_side(self, threads)
                except BaseException:
                    self.stop()
                    raise
        return self.report()

    @property
    def failures(self) -> Mapping[Step | None, Exception]:
        return self._failures

    @property
    def outcomes(self) -> Mapping[Step, Outcome]:
        """Those of the steps that are built so far."""
        return self._resolver.outcomes

    def stop(self, failure: Exception | None = None) -> None:
        """Cancel the work in flight, from any thread. Every step then raises StoppedError.

        `failure` is what went wrong outside the steps.
        """
        if failure:
            self._failures.setdefault(None, failure)
        self._executor.stop.set()

    def report(self) -> Report:
        """What was done. If a step failed, its error is raised again."""
        for failure in self._failures.values():
            raise failure
        self._executor.check_running()
        return _report(self.pipeline.store, [self._resolver.outcomes[step] for step in self.steps])


@contextmanager
def open_run(pipeline: Pipeline, steps: list[Step]) -> Iterator[Run]:
    """A run, checked before any work. Ray starts only if a shard needs it; leaving cancels all."""
    with (
        _planned(pipeline, steps) as (lease, plan),
        open_cluster(pipeline.config.cluster, pipeline.root) as cluster,
    ):
        replacements.finish(pipeline.store)
        start_history(pipeline)
        site = Site(
            uuid.uuid4().hex,
            pipeline.root,
            pipeline.store.uri,
            environment=dict(os.environ) if cluster.services else None,
            lease=lease,
            is_copied=pipeline.origin is not None,
        )
        executor = Executor(cluster, site, tuple(pipeline.declared.values()), pipeline.captured)
        run = Run(pipeline, steps, executor, plan)
        if plan:
            _publish(plan)
        try:
            yield run
        finally:
            executor.stop.set()
            run.overlap.end()
            _record_version(run)


@contextmanager
def _planned(pipeline: Pipeline, steps: list[Step]) -> Iterator[tuple[str, Resolver | None]]:
    """A lease, and the plan if it leaves nothing to do. A bad plan makes no store."""
    if is_new := not pipeline.store.exists():
        plan_steps(pipeline, steps)
        pipeline.store.create()
    with claiming(pipeline.store) as lease:
        yield lease, None if is_new else _claiming_plan(pipeline, steps)


def _claiming_plan(pipeline: Pipeline, steps: list[Step]) -> Resolver | None:
    """Claims all there is to reuse. A plan with work in it is let go, as it holds every shard."""
    plan = Resolver(pipeline)
    with collecting_no_garbage():
        outcomes = list(map(plan.resolve, steps))
    pipeline.store.keep([manifest_path(each.manifest.id) for each in outcomes if each.manifest])
    return plan if all(each.status == "cached" for each in outcomes) else None


def _publish(plan: Resolver) -> None:
    """All that is left to do for cached steps, which may be those of an earlier version."""
    for step, outcome in plan.outcomes.items():
        if outcome.manifest and not step.stage.is_gate:
            plan.pipeline.store.publish(outcome.manifest)
    for stage in dict.fromkeys(step.name for step in plan.outcomes):
        plan.finish(stage)


def _record_version(run: Run) -> None:
    """A run that has built all its data leaves a version, also if its training then failed."""
    built = {step: o.manifest for step, o in list(run.outcomes.items()) if o.manifest}
    if built and all(step in built or step.name == TRAIN for step in run.steps):
        record(run.pipeline, built, is_whole=len(built) == len(run.pipeline.steps))


def build(pipeline: Pipeline, steps: list[Step]) -> Report:
    """Build `steps` with no Prefect."""
    with open_run(pipeline, steps) as run:
        return run.build_all()


def _build_side_by_side(run: Run, threads: ThreadPoolExecutor) -> None:
    graph = TopologicalSorter({step: step.awaited for step in run.steps})
    graph.prepare()
    running: dict[Future[Outcome], Step] = {}
    while (ready := graph.get_ready()) or running:
        running |= {threads.submit(run.build, step): step for step in ready}
        future = next(as_completed(running))
        step = running.pop(future)
        if future.exception():
            run.stop()
        else:
            graph.done(step)


def _report(store: Store, outcomes: list[Outcome]) -> Report:
    training = [o for o in outcomes if o.step.name == TRAIN]
    stages = [_stage_report(store, o) for o in outcomes if o.step.name != TRAIN]
    train = _train_report(store, *training) if training else None
    return Report(stages, train, warnings_of(outcomes))


def warnings_of(outcomes: Iterable[Outcome]) -> list[str]:
    """Each under its stage's name, and once if several of its splits have it."""
    return list(dict.fromkeys(f"{o.step.name}: {text}" for o in outcomes for text in o.warnings))


def _stage_report(store: Store, outcome: Outcome) -> StageReport:
    step, draft, manifest = outcome.step, outcome.draft, outcome.manifest
    return StageReport(
        name=step.name,
        split=step.split,
        lineage=manifest.lineage if manifest else None,
        status=outcome.status,
        shards_run=draft.shards_run,
        shards_reused=draft.shards_reused,
        rows=manifest.rows_seen if manifest else None,
        rows_set_aside=draft.output.rows_set_aside,
        reasons=outcome.reasons,
        seconds=round(outcome.seconds, 3),
        manifest=store.uri_of(manifest) if manifest else None,
        rows_dropped=draft.rows_dropped if manifest else None,
        counts=dict(draft.counts) if manifest else {},
        rows_run=draft.rows_run if manifest else None,
        rows_reused=draft.rows_reused if manifest else None,
    )


def _train_report(store: Store, outcome: Outcome, *scored: Outcome) -> TrainReport:
    manifest = outcome.manifest
    facts = manifest.facts if manifest else {}
    metrics = [each.draft.output.facts.get("metrics", {}) for each in (outcome, *scored)]
    return TrainReport(
        lineage=manifest.lineage if manifest else None,
        status=outcome.status,
        reasons=outcome.reasons,
        seconds=round(outcome.seconds, 3),
        model=store.files.uri(manifest.files[MODEL].path) if manifest else None,
        metrics={name: value for each in metrics for name, value in each.items()},
        history=facts.get("history", []),
        workers=facts.get("workers", []),
        evaluations=[
            EvaluationReport(each.step.split, each.status, each.reasons, round(each.seconds, 3))
            for each in scored
        ],
    )
