"""Checks a store, and has this pipeline's bad files rebuilt."""

from dataclasses import dataclass, field, replace

from shardline.api.functions import materialize
from shardline.config import TRAIN
from shardline.engine.given import ConfigLike
from shardline.engine.pipeline import Overrides, Pipeline
from shardline.engine.report import Report
from shardline.store import in_use
from shardline.store.upkeep.faults import Fault, Inspection, inspect


@dataclass(frozen=True)
class Verdict:
    """`ok` says that the store has no fault, or after a repair that this pipeline has none.

    `remaining` are the faults that a repair could not mend, and `rebuilt` is its run.
    """

    ok: bool
    pipeline: str
    files: int
    bytes: int
    faults: list[Fault]
    remaining: list[Fault] = field(default_factory=list)
    rebuilt: Report | None = None


def verify(config: ConfigLike, overrides: Overrides = None) -> Verdict:
    """Check every file in the store that `config` names. It writes nothing."""
    pipeline = Pipeline(config, overrides)
    return _verdict(pipeline, inspect(pipeline.store))


def repair(config: ConfigLike, overrides: Overrides = None) -> Verdict:
    """Remove the store's damaged files, and run the pipeline if it is short of any."""
    pipeline = Pipeline(config, overrides)
    store, name = pipeline.store, pipeline.config.name
    store.check_exists()
    with in_use(store):
        before = inspect(store)
        store.files.remove(fault.path for fault in before.faults if fault.problem == "damaged")
        hit = [use for fault in before.faults for use in fault.uses if use.pipeline == name]
        train = any(use.stage == TRAIN and use.is_latest for use in hit)
        rebuilt = materialize(config, overrides, train=train) if hit else None
        remaining = inspect(store, before.sound.keys()).faults if before.faults else []
    places = {(name, step.name, step.split) for step in pipeline.steps}
    ok = not any(
        use.is_latest and (use.pipeline, use.stage, use.split) in places
        for fault in remaining
        for use in fault.uses
    )
    return replace(_verdict(pipeline, before), ok=ok, remaining=remaining, rebuilt=rebuilt)


def _verdict(pipeline: Pipeline, found: Inspection) -> Verdict:
    files, size = len(found.sound) + found.documents, sum(found.sound.values())
    return Verdict(not found.faults, pipeline.config.name, files, size, found.faults)
