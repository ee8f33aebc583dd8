"""Finds a version by its tag, id or date, or finds a config's current version."""

from collections.abc import Mapping, Sequence
from datetime import date, datetime

from shardline.config import TRAIN
from shardline.engine.pipeline import Pipeline
from shardline.engine.reasons import listed
from shardline.engine.resolver import Resolver
from shardline.engine.versions.names import VersionName, is_id, moment_of
from shardline.engine.versions.recording import entries_of, history_of, version_of
from shardline.engine.versions.version import SHORT_ID, Version
from shardline.errors import ConfigError, StaleError, StoreError
from shardline.stages.base.stage import Step
from shardline.store import Manifest
from shardline.store.history import Entry


def find_version(pipeline: Pipeline, name: VersionName | None) -> Version:
    """The version with this tag, id or date. Of the config, only `name` and `store` count.

    With None, it is the version that the config stands for now. The store may lack some of its
    manifests, as it does after a rename.
    """
    if name is None:
        return version_of(pipeline, up_to_date(pipeline))
    return Version.load(pipeline.store, find_entry(pipeline, name))


def up_to_date(pipeline: Pipeline) -> dict[Step, Manifest]:
    """The manifest of each step. Stale data raises StaleError, and a stale model is left out."""
    resolver = Resolver(pipeline, renew=False)
    built: dict[Step, Manifest] = {}
    for step in pipeline.steps:
        outcome = resolver.resolve(step)
        if outcome.manifest and outcome.status != "stale" and built.keys() >= set(step.parents):
            built[step] = outcome.manifest
        elif step.name != TRAIN:
            raise StaleError(
                f"Stage {step} is not up to date: {'; '.join(outcome.reasons)}. Run the pipeline "
                "first, or name a version that `shardline log` lists."
            )
    return built


def find_entry(pipeline: Pipeline, name: VersionName) -> Entry:
    if not isinstance(name, str | date):
        raise ConfigError(f"{name!r} names no version. Give a tag, an id or a date.")
    pipeline.store.check_exists()
    if moment := moment_of(name):
        return _at(moment, entries_of(pipeline))
    tags = history_of(pipeline).tags()
    if tagged := tags.get(str(name)):
        return tagged
    if name in tags:
        raise StoreError(f"The tag {name} is damaged. Move it to a version, or delete it.")
    if is_id(str(name)) and (entry := _with_id(str(name), [*tags.values(), *entries_of(pipeline)])):
        return entry
    raise ConfigError(f"{pipeline.name} has no version {name!r}. {_what_to_give(tags)}")


def _at(moment: datetime, entries: Sequence[Entry | None]) -> Entry:
    """The version that was the latest at that moment."""
    may_be_damaged = False
    for entry in reversed(entries):
        if entry and entry.date <= moment:
            if not may_be_damaged:
                return entry
            break
        may_be_damaged = entry is None
    when = moment.isoformat(" ", "seconds")
    if may_be_damaged:
        raise StoreError(f"The history is damaged around {when}. Name a tag or an id.")
    dates = [entry.date.astimezone(moment.tzinfo) for entry in entries if entry]
    first = (
        f"The first is from {min(dates).isoformat(' ', 'seconds')}." if dates else "Run it first."
    )
    raise ConfigError(f"The pipeline had no version at {when}. {first}")


def _with_id(start: str, entries: Sequence[Entry | None]) -> Entry | None:
    """The version whose id begins so. A manifest's id names the latest version that has it."""
    found = {
        id_: entry
        for entry in filter(None, entries)
        for id_ in (entry.id, *entry.manifest_ids)
        if id_.startswith(start)
    }
    if len(found) > 1:
        raise ConfigError(f"Several ids begin with {start}: {listed([*found])}. Give more digits.")
    return next(iter(found.values()), None)


def _what_to_give(tags: Mapping[str, object]) -> str:
    known = f"its tags are {listed(list(tags))}" if tags else "it has none"
    return (
        f"Give a tag ({known}), an id of {SHORT_ID} digits from `shardline log`, or a date such "
        "as 2025-06-30 or 2025-06-30T14:00."
    )
