"""Finds the files that nothing needs, and removes them."""

import time
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from contextlib import nullcontext
from dataclasses import dataclass, field

from shardline.errors import StoreError
from shardline.store import replacements
from shardline.store.backends.files import Entry
from shardline.store.documents import Manifest, Record
from shardline.store.layout import (
    BLOBS,
    CHECKPOINTS,
    LEASES,
    MANIFESTS,
    RECORDS,
    SCRATCH,
    SHELF,
    SHELVES,
    TAGS,
    manifest_path,
    record_path,
    shelf_path,
    versions_path,
)
from shardline.store.leases import holding, leases, live
from shardline.store.store import Store
from shardline.store.upkeep.catalog import Catalog, Place, place_of

REMOVED_AT_ONCE = 1000
# In this order, a collection that is cut short leaves no document without its blobs.
_COLLECTED = (CHECKPOINTS, SHELVES, RECORDS, MANIFESTS, BLOBS, SCRATCH)


@dataclass(frozen=True)
class Tally:
    files: int
    bytes: int


@dataclass(frozen=True)
class Collection:
    """What was removed, or in a dry run would be, in all and by folder.

    `left` is garbage that stays because of `live_runs`. Some of it may be their work in progress.
    `doubts` say why a config's own version could not be told, so that more was kept.
    """

    dry_run: bool
    removed: Tally
    by_folder: dict[str, Tally]
    kept: Tally
    left: Tally
    live_runs: list[str]
    doubts: list[str] = field(default_factory=list)


def collect(
    store: Store, *, keep: int, grace_seconds: float, dry_run: bool, wanted: Sequence[Manifest] = ()
) -> Collection:
    """Remove all but each stage's last `keep` versions, and unfinished work that can resume.

    Tagged versions stay too, and the `wanted` ones, also those whose manifests were never stored.
    While a run is live, only dead leases are removed.
    """
    store.check_exists()
    with nullcontext() if dry_run else holding(store, "gc") as own:
        runs = live(store, "run", own)
        if not (runs or dry_run):
            replacements.finish(store)
        files = {path: entry for area in _COLLECTED for path, entry in store.ours(area).items()}
        needed = _needed(Catalog.of(store), files, keep, wanted, since=time.time() - grace_seconds)
        garbage = [path for path in files if path not in needed]
        removed = {lease.path: 0 for lease in leases(store, own) if not lease.is_live}
        if not dry_run:
            store.files.remove(removed)
        for start in range(0, len(garbage), REMOVED_AT_ONCE):
            # Had this process been suspended for a minute, a run would not have waited for it.
            if runs := runs or live(store, "run", own):
                break
            some = garbage[start : start + REMOVED_AT_ONCE]
            removed |= {path: files[path].size for path in some}
            if not dry_run:
                store.files.remove(some)
    by_folder = {
        area.folder: _tally(size for path, size in removed.items() if area.match(path))
        for area in (*_COLLECTED, LEASES)
    }
    return Collection(
        dry_run=dry_run,
        removed=_tally(removed.values()),
        by_folder=by_folder,
        kept=_tally(entry.size for path, entry in files.items() if path in needed),
        left=_tally(files[path].size for path in garbage if path not in removed),
        live_runs=list(map(str, runs)),
    )


def _needed(
    catalog: Catalog,
    files: Mapping[str, Entry],
    keep: int,
    wanted: Sequence[Manifest],
    since: float,
) -> set[str]:
    """The paths to keep. What nothing lists is kept if it was written after `since`."""
    _require_latest(catalog)
    written = defaultdict(time.time, {path: entry.modified for path, entry in files.items()})
    in_history = {id_ for history in catalog.histories.values() for id_ in history}
    whole = {id_: manifest for id_, manifest in catalog.manifests.items() if manifest}

    # A crash or a race can leave a manifest out of its history. It counts as older than the rest.
    versions: dict[Place, list[str]] = {
        place: [id_ for id_ in history if id_ in catalog.manifests]
        for place, history in catalog.histories.items()
    }
    strays = sorted(whole.keys() - in_history, key=lambda id_: -written[manifest_path(id_)])
    for id_ in strays:
        versions.setdefault(place_of(whole[id_]), []).append(id_)
    roots = [id_ for ids in versions.values() for id_ in ids[:keep]]
    roots += [id_ for id_ in strays if written[manifest_path(id_)] > since]
    roots += [id_ for manifest in wanted for id_ in manifest.parents]
    roots += _tagged(catalog)
    manifests = _with_ancestors(catalog, roots) | {manifest.id: manifest for manifest in wanted}

    listed = {key for manifest in whole.values() for key in manifest.records}
    keys = {key for manifest in manifests.values() for key in manifest.records}
    keys |= {key for key in catalog.records.keys() - listed if written[record_path(key)] > since}
    records = {key: record for key in keys if (record := catalog.records.get(key))}

    checkpoints = _useful_checkpoints(catalog, manifests.values())
    outputs = [*manifests.values(), *records.values(), *checkpoints.values()]
    blobs = {blob.path for output in outputs for blob in output.blobs()}
    shelved = (shelf_path(r.facts[SHELF], key) for key, r in records.items() if SHELF in r.facts)
    documents = map(manifest_path, manifests), map(record_path, records), checkpoints, shelved
    return blobs.union(*documents)


def _require_latest(catalog: Catalog) -> None:
    """`gc` never removes a stage's latest manifest, so one that is gone has been lost."""
    for place, history in catalog.histories.items():
        if history and history[0] not in catalog.manifests:
            pipeline, stage, split = place
            raise StoreError(
                f"{manifest_path(history[0])}, the latest version of {pipeline}: {stage} "
                f"({split}), is missing, so what it needs is unknown and nothing was removed. "
                "Run that pipeline, or `shardline verify --repair` on its config. If you no longer "
                f"have the stage, delete {versions_path(*place)} from the store."
            )


def _tagged(catalog: Catalog) -> list[str]:
    """The manifests of all tags. With one of them lost, any blob might be the tag's."""
    ids: list[str] = []
    for path, entry in catalog.tags.items():
        if entry is None or not all(map(catalog.manifests.get, entry.manifest_ids)):
            raise StoreError(
                f"The tag {TAGS.part(path)} of {TAGS.part(path, 'pipeline')} is damaged, or has "
                "lost a manifest, so what it needs is unknown and nothing was removed. Run "
                "`shardline verify --repair`, or move or delete the tag."
            )
        ids += entry.manifest_ids
    return ids


def _useful_checkpoints(catalog: Catalog, kept: Iterable[Manifest]) -> dict[str, Record]:
    """Those of unfinished training, and of kept models, which more epochs would continue from."""
    whole = {path: record for path, record in sorted(catalog.checkpoints.items()) if record}
    last = {CHECKPOINTS.part(path): record for path, record in whole.items()}
    courses = {course for course, record in last.items() if not record.facts.get("final")}
    courses.update(manifest.facts.get("course", "") for manifest in kept)
    return {path: record for path, record in whole.items() if CHECKPOINTS.part(path) in courses}


def _with_ancestors(catalog: Catalog, ids: list[str]) -> dict[str, Manifest]:
    found: dict[str, Manifest] = {}
    waiting = list(ids)
    while waiting:
        id_ = waiting.pop()
        if id_ in found or id_ not in catalog.manifests:
            continue
        manifest = catalog.manifests[id_]
        if manifest is None:
            raise StoreError(
                f"{manifest_path(id_)} is damaged, so what it needs is unknown and nothing was "
                "removed. Run `shardline verify --repair` first."
            )
        found[id_] = manifest
        waiting += manifest.parents
    return found


def _tally(sizes: Iterable[int]) -> Tally:
    listed = list(sizes)
    return Tally(len(listed), sum(listed))
