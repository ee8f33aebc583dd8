"""The versions of a pipeline that an earlier release ran, which wrote down no history.

Its manifests say what each was made from, and their files say when. Such a pipeline is a chain, so
a run left one last manifest for each split's rows, and one for the model.
"""

from bisect import bisect_left
from collections.abc import Iterator, Mapping
from dataclasses import replace
from datetime import UTC, datetime
from itertools import pairwise
from typing import NamedTuple

from shardline.config import EXPORT, TRAIN
from shardline.engine.versions.changes import reasons_for
from shardline.engine.versions.version import Manifests, Version, ancestry, by_place
from shardline.store import Manifest, Store, manifest_path
from shardline.store.history import Entry
from shardline.store.layout import MANIFESTS, VERSIONS

_Lane = tuple[str, str]


class _Finish(NamedTuple):
    """The last manifest that a run left in one lane.

    `age` is its place among the stage's versions. `read` is when its sources were last read.
    """

    time: float
    age: int
    read: float
    last: Manifest
    with_ancestors: Manifests


def earlier_entries(store: Store, pipeline: str) -> list[Entry]:
    """The versions that the manifests show, the oldest first."""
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
    known = {id_: m for ids in histories.values() for id_ in ids if (m := store.manifest(id_))}
    written = store.ours(MANIFESTS) if known else {}
    times = {id_: written[manifest_path(id_)].modified for id_ in known}
    continued = _continued(known, times)
    finishes = []
    for path, listed in histories.items():
        ids = [id_ for id_ in listed if id_ in known]
        for age, id_ in enumerate(ids):
            if id_ not in continued:
                made_of = by_place(ancestry(known[id_], known.get).values())
                sources = (m.id for m in made_of.values() if not m.parents and m.id != id_)
                read = max(map(times.__getitem__, sources), default=0)
                finishes.append(_Finish(times[id_], age, read, known[id_], made_of))
                if not age and times[id_] < max(map(times.__getitem__, ids)):  # a run went back
                    finishes.append(finishes[-1]._replace(time=lists[path].modified))
    return sorted(finishes, key=lambda f: (f.time, -f.age, _lane(f.last)))


def _continued(known: Mapping[str, Manifest], times: Mapping[str, float]) -> set[str]:
    """The manifests from which the same run went on to a later stage.

    A manifest with a child may still have ended its run, if the child's stage was added later. That
    shows when some stage was built again between the manifest and the new stage's first run.
    """
    first_built: dict[tuple[str, str], float] = {}
    first_followed: dict[tuple[str, str], float] = {}
    parents, reruns = set(), []
    for id_ in sorted(known, key=times.__getitem__):
        child = known[id_]
        if first_built.setdefault((child.stage, child.split), times[id_]) < times[id_]:
            reruns.append(times[id_])
        for parent in filter(None, map(known.get, child.parents)):
            if _lane(parent) == _lane(child) or _is_fit(parent):
                first_followed.setdefault((parent.stage, parent.split), times[id_])
                parents.add(parent.id)

    def was_last(id_: str) -> bool:
        followed = first_followed[known[id_].stage, known[id_].split]
        return bisect_left(reruns, times[id_]) < bisect_left(reruns, followed)

    return {id_ for id_ in parents if not was_last(id_)}


def _versions(finishes: list[_Finish]) -> Iterator[Version]:
    for start, stop in pairwise([*_starts_of_runs(finishes), len(finishes)]):
        run = finishes[start:stop]
        data = [finish for finish in run if finish.last.gives_rows]
        yield _version(finishes[:stop], (data or run)[-1].time)


def _starts_of_runs(finishes: list[_Finish]) -> list[int]:
    """The places among the finishes at which a run starts.

    A run starts at a finish whose sources were read after the finish before it. One also starts
    between a finish and the one that replaces it, after the longest pause between the two.
    """
    starts: list[int] = []
    for place, finish in enumerate(finishes):
        if not starts or finish.read > finishes[place - 1].time:
            starts.append(place)
        elif replaced := [n for n in range(starts[-1], place) if _replaces(finish, finishes[n])]:
            since = range(place, replaced[-1], -1)
            starts.append(max(since, key=lambda n: finishes[n].time - finishes[n - 1].time))
    return starts


def _version(so_far: list[_Finish], time: float) -> Version:
    """The version made of each lane's latest finish, unless a later finish contradicts it."""
    standing: list[_Finish] = []
    for finish in reversed(so_far):
        if not any(_replaces(later, finish) for later in standing):
            standing.insert(0, finish)
    manifests = {place: m for finish in standing for place, m in finish.with_ancestors.items()}
    rows = (m for m in manifests.values() if m.gives_rows and m.stage != EXPORT)
    ends = {manifest.split: manifest.stage for manifest in rows}
    return Version(manifests, ends, datetime.fromtimestamp(time, UTC))


def _replaces(new: _Finish, old: _Finish) -> bool:
    theirs = old.with_ancestors
    differ = (theirs.get(place, own).id != own.id for place, own in new.with_ancestors.items())
    return _lane(new.last) == _lane(old.last) or any(differ)


def _lane(manifest: Manifest) -> _Lane:
    """A split's rows are one lane through all stages. Each fit and the model has its own lane."""
    return "" if manifest.gives_rows else manifest.stage, manifest.split


def _is_fit(manifest: Manifest) -> bool:
    return not manifest.gives_rows and manifest.stage != TRAIN
