"""Which of a store's files `gc` keeps."""

import time
from collections import defaultdict
from collections.abc import Mapping, Sequence

from shardline.errors import StoreError
from shardline.store.backends.files import Entry
from shardline.store.claims import Claims
from shardline.store.documents import Manifest
from shardline.store.layout import (
    CHECKPOINTS,
    MANIFESTS,
    RECORDS,
    SHELF,
    SHELVES,
    TAGS,
    Area,
    index_path,
    manifest_path,
    record_path,
    shelf_path,
    versions_path,
)
from shardline.store.upkeep.catalog import Catalog, Place, place_of


def needed_files(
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
    keys = {key for key in catalog.records.keys() - listed if written[record_path(key)] > since}
    indexes = {index_path(pipeline, stage) for pipeline, stage, _ in catalog.histories}
    return indexes | _files_of(catalog, manifests, keys, _unfinished_courses(catalog))


def claimed_files(catalog: Catalog, files: Mapping[str, Entry], claims: Claims) -> set[str]:
    """The files that are claimed, and all that those need. A shelf's entry needs its record."""
    paths = {path for path, entry in files.items() if claims.cover(path, entry.modified)}

    def names(*areas: Area) -> set[str]:
        return {match["name"] for area in areas for path in paths if (match := area.match(path))}

    manifests = _with_ancestors(catalog, list(filter(catalog.manifests.get, names(MANIFESTS))))
    return paths | _files_of(catalog, manifests, names(RECORDS, SHELVES), names(CHECKPOINTS))


def _files_of(
    catalog: Catalog, manifests: Mapping[str, Manifest], keys: set[str], courses: set[str]
) -> set[str]:
    """Those of some manifests, records and courses of training.

    A model keeps its checkpoints, which more epochs would continue from.
    """
    keys = keys.union(*(manifest.records for manifest in manifests.values()))
    records = {key: record for key in keys if (record := catalog.records.get(key))}
    courses = courses | {manifest.facts.get("course", "") for manifest in manifests.values()}
    checkpoints = {
        path: record
        for path, record in catalog.checkpoints.items()
        if record and CHECKPOINTS.part(path) in courses
    }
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


def _unfinished_courses(catalog: Catalog) -> set[str]:
    found = sorted(catalog.checkpoints.items())
    last = {CHECKPOINTS.part(path): record for path, record in found if record}
    return {course for course, record in last.items() if not record.facts.get("final")}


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
