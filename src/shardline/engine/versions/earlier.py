"""The versions of a pipeline that an earlier release ran, which wrote down no history.

Its manifests say what each was made from, and their files say when. Such a pipeline is a chain, so
a run left one last manifest for each split's rows, and one for the model.
"""

from collections.abc import Iterator, Mapping
from dataclasses import replace
from datetime import UTC, datetime
from typing import NamedTuple

from shardline.config import EXPORT, TRAIN
from shardline.engine.versions.changes import reasons_for
from shardline.engine.versions.version import Manifests, Version
from shardline.store import Manifest, Store, manifest_path
from shardline.store.history import Entry
from shardline.store.layout import MANIFESTS, VERSIONS

_Lane = tuple[str, str]


class _Finish(NamedTuple):
    """A run's last manifest in its lane. `age` is its place among the stage's versions."""

    time: float
    age: int
    last: Manifest
    with_ancestors: Manifests


def earlier_entries(store: Store, pipeline: str) -> list[Entry]:
    """The oldest first."""
    entries: list[Entry] = []
    old: Manifests = {}
    for version in _versions(_finishes(store, pipeline)):
        before = entries[-1] if entries else None
        if not before or before.id != version.id:
            reasons = reasons_for(version.manifests, before, old)
            entries.append(replace(version.entry, reasons=reasons))
        old = version.manifests
    return entries


def _finishes(store: Store, pipeline: str) -> list[_Finish]:
    lists = store.files.walk(f"{VERSIONS.folder}/{pipeline}")
    histories = {
        path: store.versions(*VERSIONS.part(path).split("/"))
        for path in filter(VERSIONS.match, lists)
    }
    written = store.ours(MANIFESTS) if histories else {}
    known = {id_: m for ids in histories.values() for id_ in ids if (m := store.manifest(id_))}
    continued = {
        id_
        for child in known.values()
        for id_ in child.parents
        if id_ in known and (_lane(known[id_]) == _lane(child) or _is_fit(known[id_]))
    }
    finishes = []
    for path, ids in histories.items():
        times = {id_: written[manifest_path(id_)].modified for id_ in ids if id_ in known}
        for age, id_ in enumerate(ids):
            if id_ in known and id_ not in continued:
                finish = _Finish(times[id_], age, known[id_], _ancestry(known[id_], known))
                finishes.append(finish)
                if not age and times[id_] < max(times.values()):  # a run went back to it
                    finishes.append(finish._replace(time=lists[path].modified))
    return sorted(finishes, key=lambda f: (f.time, -f.age, _lane(f.last)))


def _versions(finishes: list[_Finish]) -> Iterator[Version]:
    """A run ends where the next finish takes the place of one of its own."""
    start = 0
    for stop in range(1, len(finishes) + 1):
        run = finishes[start:stop]
        if stop == len(finishes) or any(_replaces(finishes[stop], own) for own in run):
            data = [finish for finish in run if finish.last.schema is not None]
            yield _version(finishes[:stop], (data or run)[-1].time)
            start = stop


def _version(so_far: list[_Finish], time: float) -> Version:
    """Each lane's latest finish that fits with the later ones."""
    standing: list[_Finish] = []
    for finish in reversed(so_far):
        if not any(_replaces(later, finish) for later in standing):
            standing.insert(0, finish)
    manifests = {place: m for finish in standing for place, m in finish.with_ancestors.items()}
    rows = (m for m in manifests.values() if m.schema is not None and m.stage != EXPORT)
    ends = {manifest.split: manifest.stage for manifest in rows}
    return Version(manifests, ends, datetime.fromtimestamp(time, UTC))


def _replaces(new: _Finish, old: _Finish) -> bool:
    theirs = old.with_ancestors
    differ = (theirs.get(place, own).id != own.id for place, own in new.with_ancestors.items())
    return _lane(new.last) == _lane(old.last) or any(differ)


def _lane(manifest: Manifest) -> _Lane:
    """A split's rows are one lane through all stages. A fit and a model each have their own."""
    return manifest.stage if manifest.schema is None else "", manifest.split


def _is_fit(manifest: Manifest) -> bool:
    return manifest.schema is None and manifest.stage != TRAIN


def _ancestry(last: Manifest, known: Mapping[str, Manifest]) -> Manifests:
    found: dict[tuple[str, str], Manifest] = {}

    def add(manifest: Manifest) -> None:
        if (manifest.stage, manifest.split) not in found:
            for parent in filter(None, map(known.get, manifest.parents)):
                add(parent)
            found[manifest.stage, manifest.split] = manifest

    add(last)
    return found
