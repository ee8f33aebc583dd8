"""Checks a store's files, and rebuilds the damaged ones that this pipeline needs."""

from dataclasses import dataclass, field, replace

from shardline.api.functions import materialize
from shardline.config import TRAIN
from shardline.engine.given import ConfigLike
from shardline.engine.pipeline import Overrides, Pipeline
from shardline.engine.report import Report
from shardline.store import in_use
from shardline.store.layout import TAGS
from shardline.store.upkeep.catalog import Place
from shardline.store.upkeep.faults import Fault, Inspection, inspect


@dataclass(frozen=True)
class Verdict:
    """`ok` means that the store has no fault. After a repair, it speaks only of this pipeline.

    `remaining` are the faults that a repair could not mend, and `rebuilt` is the report of its run.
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
    """Remove the store's damaged files, and run the pipeline if it lacks any file.

    A damaged tag stays, because without it `gc` would remove the version that it named.
    """
    pipeline = Pipeline(config, overrides)
    store, name = pipeline.store, pipeline.name
    store.check_exists()
    with in_use(store):
        before = inspect(store)
        damaged = (fault.path for fault in before.faults if fault.problem == "damaged")
        store.files.remove(path for path in damaged if not TAGS.match(path))
        hit = [use for fault in before.faults for use in fault.uses if use.pipeline == name]
        train = any(use.stage == TRAIN and use.is_latest for use in hit)
        rebuilt = materialize(config, overrides, train=train) if hit else None
        remaining = inspect(store, before.sound.keys()).faults if before.faults else []
    places = {(name, step.name, step.split) for step in pipeline.steps}
    ok = not any(_harms(fault, name, places) for fault in remaining)
    return replace(_verdict(pipeline, before), ok=ok, remaining=remaining, rebuilt=rebuilt)


def _harms(fault: Fault, name: str, places: set[Place]) -> bool:
    """Whether the pipeline's latest version needs the file, or one of its tags does."""
    if tag := TAGS.match(fault.path):
        return tag["pipeline"] == name
    own = (use for use in fault.uses if use.pipeline == name)
    return any(
        use.tags or (use.is_latest and (name, use.stage, use.split) in places) for use in own
    )


def _verdict(pipeline: Pipeline, found: Inspection) -> Verdict:
    files, size = len(found.sound) + found.documents, sum(found.sound.values())
    return Verdict(not found.faults, pipeline.name, files, size, found.faults)
