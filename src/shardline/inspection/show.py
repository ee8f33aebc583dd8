"""Finds the version that a config or a manifest's URI stands for, and describes it."""

import re
from dataclasses import dataclass

from shardline.engine.command import how_to_build
from shardline.engine.given import ConfigLike, path_of
from shardline.engine.lookup import find_step, first_stale_or
from shardline.engine.pipeline import Overrides, Pipeline
from shardline.engine.resolver import Resolver
from shardline.errors import ConfigError, ShardlineError, StaleError, StoreError
from shardline.inspection.card import Card, card_of
from shardline.stages.base.stage import Step
from shardline.store import Manifest, Store
from shardline.store.layout import MANIFESTS

_MANIFEST_URI = re.compile(f"(?P<store>(.*/)?){MANIFESTS.folder}/{MANIFESTS.pattern}")


@dataclass(frozen=True)
class Shown:
    """`stale` has the reasons why the version is not up to date. Without a config, it is None."""

    card: Card
    stale: list[str] | None


def show(
    target: ConfigLike,
    overrides: Overrides = None,
    stage: str | None = None,
    split: str | None = None,
) -> Shown:
    """The version that is up to date, or else the last that was built. It writes nothing."""
    if uri := _MANIFEST_URI.fullmatch(str(target) if path_of(target) else ""):
        if overrides or stage or split:
            raise ConfigError("A manifest is one version. Remove --set, --stage and --split.")
        store = Store(uri["store"])
        if manifest := store.manifest(uri["name"]):
            return Shown(card_of(store, manifest), None)
        raise StoreError(f"{target} is missing or damaged. Give the config to see what is built.")

    pipeline = Pipeline(target, overrides)
    step = find_step(pipeline, stage, split)
    current, stale = _current(pipeline, step)
    manifest = current or pipeline.store.latest(pipeline.name, step.name, step.split)
    if manifest is None:
        trial = ", or try it on a few rows with `shardline preview`" if pipeline.path else ""
        advice = how_to_build("run", target, overrides)
        raise StaleError(f"Stage {step} is not built. {advice}{trial}.")
    return Shown(card_of(pipeline.store, manifest), stale)


def _current(pipeline: Pipeline, step: Step) -> tuple[Manifest | None, list[str]]:
    """The step's up-to-date version, or else the reasons why the store has none."""
    try:
        outcome = first_stale_or(step, Resolver(pipeline, renew=False))
    except ShardlineError as error:  # what was built can be shown without its source or code
        return None, [str(error)]
    if outcome.status == "stale":
        return None, [f"{outcome.step}: {reason}" for reason in outcome.reasons]
    manifest = outcome.manifest and pipeline.store.manifest(outcome.manifest.id)
    return manifest, [] if manifest else ["all work is cached, but no run has put it together"]
