"""Writes down the version that a run leaves, and reads the history back."""

from collections.abc import Mapping
from dataclasses import replace
from functools import cache

from shardline.config import TRAIN
from shardline.engine.pipeline import Pipeline
from shardline.engine.versions.changes import reasons_for
from shardline.engine.versions.earlier import earlier_entries
from shardline.engine.versions.version import SHORT_ID, Manifests, Version, stored_manifests
from shardline.stages.base.stage import Step
from shardline.store import Manifest
from shardline.store.history import Entry, History, entries_at
from shardline.store.layout import HISTORY


def history_of(pipeline: Pipeline) -> History:
    return History(pipeline.store, pipeline.name)


def entries_of(pipeline: Pipeline) -> list[Entry | None]:
    """The history, the oldest first, with None for a damaged entry. It writes nothing."""
    if (history := history_of(pipeline)).has_started:
        return list(entries_at(pipeline.store, history.paths()).values())
    return [*earlier_entries(pipeline.store, history.pipeline)]


def start_history(pipeline: Pipeline) -> None:
    """Call this before publishing a manifest, or that would look like an earlier release's."""
    if not (history := history_of(pipeline)).has_started:
        history.start(earlier_entries(pipeline.store, history.pipeline))


def record(pipeline: Pipeline, built: Mapping[Step, Manifest], *, is_whole: bool) -> Entry:
    """Add the version with these manifests to the history, unless it is the latest there.

    If `built` is not the whole pipeline, the last version may supply the steps that it lacks.
    """
    store, history = pipeline.store, history_of(pipeline)
    paths = history.paths()
    last = next(iter(entries_at(store, paths[-1:]).values()), None)
    old = cache(lambda: stored_manifests(store, last) if last else {})
    version = version_of(pipeline, built if is_whole else _completed(pipeline, built, old()))
    if last and last.id == version.id:
        return last
    planned = {(step.name, step.split) for step in pipeline.steps}
    reasons = reasons_for(version.manifests, last, old(), planned)
    if paths and not last:
        reasons = ["unknown, as the entry before it is damaged"]
    if version.id in map(HISTORY.part, paths):
        reasons.insert(0, f"back to {version.id[:SHORT_ID]}")
    entry = replace(version.entry, reasons=reasons)
    history.append(entry)
    return entry


def version_of(pipeline: Pipeline, built: Mapping[Step, Manifest]) -> Version:
    ends = {split: step.name for split, step in pipeline.ends.items()}
    return Version.of((built[step] for step in pipeline.steps if step in built), ends)


def _completed(
    pipeline: Pipeline, built: Mapping[Step, Manifest], old: Manifests
) -> dict[Step, Manifest]:
    """Adds the last version's manifests for the steps that the run left out, if they still hold.

    A model holds as long as its data does. Other splits hold only if the run changed no data,
    because their code may be what changed.
    """
    ids = {manifest.id for manifest in old.values()}
    has_same_data = all(step.name == TRAIN or own.id in ids for step, own in built.items())
    whole = dict(built)
    for step in pipeline.steps:
        manifest = old.get((step.name, step.split))
        if step not in whole and manifest and (has_same_data or step.name == TRAIN):
            given = [whole[parent].digest if parent in whole else "" for parent in step.parents]
            if sorted(given) == sorted(manifest.inputs.values()):
                whole[step] = manifest
    return whole
