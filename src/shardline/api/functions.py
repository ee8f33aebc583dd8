"""Pipelines from Python, with no Prefect."""

from collections.abc import Iterable
from concurrent.futures import Future, ThreadPoolExecutor, wait
from typing import TYPE_CHECKING

from shardline.cluster.connection import INLINE
from shardline.config import EXPORT
from shardline.engine.command import how_to_build
from shardline.engine.lookup import first_stale_or
from shardline.engine.pipeline import ConfigPath, Overrides, Pipeline, forcing
from shardline.engine.report import Report
from shardline.engine.resolver import Outcome, Resolver
from shardline.engine.run import Run, open_run, plan_steps
from shardline.errors import ConfigError, StaleError
from shardline.stages.base.stage import Step

if TYPE_CHECKING:
    from shardline.dataset import Dataset

STEPS_AT_ONCE = 16


def plan(
    config: ConfigPath,
    overrides: Overrides = None,
    force: Iterable[str] = (),
    *,
    retry_set_aside: bool = False,
) -> Report:
    """What a run would do and why. It starts nothing."""
    pipeline = Pipeline(config, overrides, forcing(force, retry_set_aside))
    return plan_steps(pipeline, pipeline.steps)


def materialize(
    config: ConfigPath,
    overrides: Overrides = None,
    force: Iterable[str] = (),
    *,
    train: bool = False,
    retry_set_aside: bool = False,
) -> Report:
    """Bring every stage up to date, and with `train` the model too.

    materialize("configs/quickstart.yaml", {"cluster": "inline", "feed.seed": 1})
    """
    pipeline = Pipeline(config, overrides, forcing(force, retry_set_aside))
    return build(pipeline, pipeline.steps_for("pipeline" if train else "preprocess"))


def build(pipeline: Pipeline, steps: list[Step]) -> Report:
    with ThreadPoolExecutor(STEPS_AT_ONCE, "step") as threads, open_run(pipeline, steps) as run:
        if pipeline.config.cluster == INLINE:  # in the caller's own thread, where a debugger is
            for step in steps:
                run.build(step)
        else:
            _build_side_by_side(run, threads)
        return run.report()


def open_dataset(
    config: ConfigPath, split: str = "train", stage: str | None = None, overrides: Overrides = None
) -> "Dataset":
    """A split as `stage` leaves it, by default the last. StaleError unless it is up to date."""
    from shardline.dataset import Dataset  # it brings the feed, which a plan does not need

    pipeline = Pipeline(config, overrides)
    own = [step for step in pipeline.steps if step.gives_rows and step.split == split]
    if not own:
        splits = dict.fromkeys(step.split for step in pipeline.steps)
        raise ConfigError(f"There is no split {split!r}. The splits are {', '.join(splits)}.")
    named = {step.name: step for step in own}
    if stage is not None and stage not in named:
        raise ConfigError(f"No stage {stage!r} gives {split} rows. These do: {', '.join(named)}.")
    goal = named[stage] if stage else own[-1]
    exports = [step for step in own if step.name == EXPORT and goal in step.inputs]

    resolver = Resolver(pipeline, renew=False)
    if (outcome := first_stale_or(goal, resolver)).status == "stale":
        raise StaleError(
            f"Stage {outcome.step} is not up to date: {'; '.join(outcome.reasons)}. "
            f"{how_to_build('preprocess', config, overrides)}."
        )
    # The export holds the same rows, and their TFRecord files too.
    manifest = next(filter(None, (resolver.resolve(step).manifest for step in exports)), None)
    manifest = manifest or outcome.manifest
    assert manifest is not None
    store, unstored = pipeline.store, []
    if not store.manifest(manifest.id):  # all in place, but never under these names
        resolved = filter(None, (outcome.manifest for outcome in resolver.outcomes.values()))
        unstored = [each for each in resolved if not store.manifest(each.id)]
    return Dataset(store, manifest, unstored)


def _build_side_by_side(run: Run, threads: ThreadPoolExecutor) -> None:
    futures: dict[Step, Future[Outcome]] = {}

    def build(step: Step) -> Outcome:
        wait([futures[parent] for parent in step.parents])
        try:
            return run.build(step)
        except Exception:
            run.stop()
            raise

    for step in run.steps:
        futures[step] = threads.submit(build, step)
    wait(futures.values())
