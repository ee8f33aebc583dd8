"""Pipelines from Python, with no Prefect."""

from collections.abc import Iterable, Mapping
from typing import TYPE_CHECKING, Any, TypeVar

from shardline.api.progress import notebook_progress
from shardline.config import EXPORT
from shardline.engine.command import how_to_build
from shardline.engine.given import ConfigLike
from shardline.engine.lookup import find_rows, first_stale_or
from shardline.engine.pipeline import Overrides, Pipeline, forcing
from shardline.engine.report import Report
from shardline.engine.resolver import Resolver
from shardline.engine.run import build, plan_steps
from shardline.engine.versions import VersionName, find_version
from shardline.errors import ConfigError, StaleError
from shardline.stages.base.stage import Step
from shardline.store import VALUE, Manifest
from shardline.tables import read_value

if TYPE_CHECKING:
    from shardline.dataset import Dataset

T = TypeVar("T")


def plan(
    config: ConfigLike,
    overrides: Overrides = None,
    force: Iterable[str] = (),
    *,
    retry_set_aside: bool = False,
) -> Report:
    """What a run would do and why. It starts nothing."""
    pipeline = Pipeline(config, overrides, forcing(force, retry_set_aside))
    return plan_steps(pipeline, pipeline.steps)


def materialize(
    config: ConfigLike,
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
    with notebook_progress():
        return build(pipeline, pipeline.steps_for("pipeline" if train else "preprocess"))


def open_dataset(
    config: ConfigLike,
    split: str = "train",
    stage: str | None = None,
    overrides: Overrides = None,
    *,
    version: VersionName | None = None,
) -> "Dataset":
    """Open a split as `stage` leaves it. The default is the last stage.

    It raises StaleError if the stage is not up to date. With a `version`, which is a tag, an id or
    a date, it needs neither the sources nor the code.
    """
    from shardline.dataset import Dataset  # it brings the feed, which a plan does not need

    pipeline = Pipeline(config, overrides)
    if version is not None:
        found = find_version(pipeline, version)
        return Dataset(pipeline.store, found.exported(found.rows(split, stage)))
    goal = find_rows(pipeline, stage, split)
    exports = [step for step in pipeline.steps if step.name == EXPORT and goal in step.inputs]

    resolver = Resolver(pipeline, renew=False)
    own = require_built(goal, resolver, config, overrides)
    # The export holds the same rows, and their TFRecord files too.
    manifest = next(filter(None, (resolver.resolve(step).manifest for step in exports)), own)
    store, unstored = pipeline.store, []
    if not store.manifest(manifest.id):  # all in place, but never under these names
        resolved = filter(None, (outcome.manifest for outcome in resolver.outcomes.values()))
        unstored = [each for each in resolved if not store.manifest(each.id)]
    return Dataset(store, manifest, unstored)


def fitted(
    config: ConfigLike,
    stage: str,
    overrides: Overrides = None,
    *,
    version: VersionName | None = None,
) -> Any:
    """The value of a fit stage, as later stages get it. It raises StaleError if that is stale.

    fitted("configs/quickstart.yaml", "labels")
    """
    pipeline = Pipeline(config, overrides)
    if version is None:
        goal = _fit_named(stage, {s.name: s for s in pipeline.steps if s.stage.key == "fit"})
        manifest = require_built(goal, Resolver(pipeline, renew=False), config, overrides)
    else:
        manifests = find_version(pipeline, version).manifests.values()
        manifest = _fit_named(stage, {m.stage: m for m in manifests if VALUE in m.files})
    return read_value(pipeline.store, manifest.files[VALUE])


def require_built(
    goal: Step,
    resolver: Resolver,
    config: ConfigLike,
    overrides: Overrides,
    verb: str = "preprocess",
) -> Manifest:
    """The goal's manifest. If it is stale, the error says to run the command `verb`."""
    if (outcome := first_stale_or(goal, resolver)).status == "stale":
        raise StaleError(
            f"Stage {outcome.step} is not up to date: {'; '.join(outcome.reasons)}. "
            f"{how_to_build(verb, config, overrides)}."
        )
    assert outcome.manifest is not None
    return outcome.manifest


def _fit_named(stage: str, fits: Mapping[str, T]) -> T:
    if stage not in fits:
        raise ConfigError(
            f"There is no fit stage {stage!r}. The fits are: {', '.join(fits) or 'none'}."
        )
    return fits[stage]
