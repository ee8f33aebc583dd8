"""Checks every file against its checksum, and finds whose each bad one is."""

from collections import defaultdict
from collections.abc import Iterator, Set
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from typing import Literal

from shardline.store.documents import Manifest
from shardline.store.history import entries_at
from shardline.store.index import decode_index
from shardline.store.layout import BLOBS, HISTORY, INDEXES, TAGS, manifest_path, record_path
from shardline.store.store import Store
from shardline.store.upkeep.catalog import Catalog, place_of

READERS = 8


@dataclass(frozen=True, order=True)
class Use:
    """A stage that a file belongs to, as `role`. `origin` is the source file of a shard's rows.

    `tags` are those that need this version of the stage.
    """

    pipeline: str
    stage: str
    split: str
    role: str
    origin: str
    is_latest: bool
    tags: tuple[str, ...] = ()


@dataclass(frozen=True)
class Fault:
    path: str
    problem: Literal["damaged", "missing"]
    uses: list[Use]


@dataclass(frozen=True)
class Inspection:
    """`sound` has the size of each blob that matches its checksum."""

    faults: list[Fault]
    sound: dict[str, int]
    documents: int


def inspect(store: Store, trusted: Set[str] = frozenset()) -> Inspection:
    """Check all documents and blobs. `trusted` blobs are not read again."""
    store.check_exists()
    catalog = Catalog.of(store)
    blobs = store.ours(BLOBS)

    def is_sound(path: str) -> bool:
        return path in trusted or store.files.checksum(path) == BLOBS.part(path)

    threads = ThreadPoolExecutor(READERS, "verify")
    try:
        verdicts = zip(blobs, threads.map(is_sound, blobs), strict=True)
        sound = {path: blobs[path].size for path, verdict in verdicts if verdict}
    finally:
        threads.shutdown(cancel_futures=True)

    documents = {
        **{manifest_path(id_): found for id_, found in catalog.manifests.items()},
        **{record_path(key): found for key, found in catalog.records.items()},
        **entries_at(store, list(store.ours(HISTORY))),
        **catalog.tags,
        **{path: _is_whole_index(store, path) for path in store.ours(INDEXES)},
    }
    damaged = (blobs.keys() - sound) | {path for path, found in documents.items() if not found}
    uses: dict[str, set[Use]] = {path: set() for path in damaged}
    for path, use in _uses(catalog):
        if path in damaged or not (path in blobs or path in documents):
            uses.setdefault(path, set()).add(use)
    faults = [
        Fault(path, "damaged" if path in damaged else "missing", _distinct(uses[path]))
        for path in sorted(uses)
    ]
    return Inspection(faults, sound, len(documents))


def _is_whole_index(store: Store, path: str) -> bool:
    [data] = store.files.read([path])
    return decode_index(data or b"") is not None


def _uses(catalog: Catalog) -> Iterator[tuple[str, Use]]:
    """Each file that should be in the store, once for every version that says so."""
    latest = {id_ for history in catalog.histories.values() for id_ in history[:1]}
    parents = {id_ for child in catalog.manifests.values() if child for id_ in child.parents}
    listed = {
        id_: place
        for place, history in catalog.histories.items()
        for id_ in history
        if id_ in latest or id_ in parents or id_ in catalog.manifests  # `gc` removes others
    }
    tags: dict[str, tuple[str, ...]] = defaultdict(tuple)
    for path, entry in catalog.tags.items():
        for stage, split, id_, _ in entry.members if entry else ():
            listed[id_] = TAGS.part(path, "pipeline"), stage, split
            tags[id_] += (TAGS.part(path),)
    for id_, place in listed.items():
        yield manifest_path(id_), Use(*place, "manifest", "", id_ in latest, tags[id_])
    for id_, manifest in catalog.manifests.items():
        if manifest:
            for path, (role, origin) in _roles(catalog, manifest):
                yield path, Use(*place_of(manifest), role, origin, id_ in latest, tags[id_])


def _roles(catalog: Catalog, manifest: Manifest) -> Iterator[tuple[str, tuple[str, str]]]:
    own = {blob.path for blob in manifest.blobs()}
    kinds = {
        "shard": manifest.shards,
        "TFRecord shard": manifest.tfrecords,
        "rows set aside": manifest.set_aside,
        "matches": manifest.matches,
    }
    for role, shards in kinds.items():
        yield from ((blob.path, (role, s.origin)) for s in shards for blob in s.blobs())
    kept = {blob for shard in manifest.shards for blob in shard.blobs()}
    for shard in manifest.dropped:
        yield from ((b.path, ("dropped rows", shard.origin)) for b in set(shard.blobs()) - kept)
    yield from ((blob.path, (role, "")) for role, blob in manifest.files.items())
    for key in manifest.records:
        yield record_path(key), ("record", "")
        if record := catalog.records.get(key):
            partials = (blob.path for blob in record.blobs() if blob.path not in own)
            yield from ((path, ("partial result", "")) for path in partials)


def _distinct(uses: set[Use]) -> list[Use]:
    """Where the latest version of a stage uses a file, its older ones go without saying.

    Tagged ones do not.
    """
    current = {(use.pipeline, use.stage, use.split) for use in uses if use.is_latest}
    return sorted(
        u for u in uses if u.is_latest or u.tags or (u.pipeline, u.stage, u.split) not in current
    )
