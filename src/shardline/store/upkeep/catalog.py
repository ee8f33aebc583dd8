"""All that a store's documents say, read once, for `gc` and `verify`."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Self

from shardline.store import replacements
from shardline.store.documents import Manifest, Record
from shardline.store.history import Entry, entries_at
from shardline.store.layout import CHECKPOINTS, MANIFESTS, RECORDS, TAGS, VERSIONS
from shardline.store.store import Store

Place = tuple[str, str, str]
"""A pipeline, a stage and a split."""


@dataclass(frozen=True)
class Catalog:
    """Manifests by id, records by key, and tags and checkpoints by path. A damaged one is None.

    `histories` has each stage's manifest ids, the latest first, also those that are gone.
    """

    tags: Mapping[str, Entry | None]
    histories: Mapping[Place, list[str]]
    manifests: Mapping[str, Manifest | None]
    records: Mapping[str, Record | None]
    checkpoints: Mapping[str, Record | None]

    @classmethod
    def of(cls, store: Store) -> Self:
        """Reads against the order of writing, so that a live run's work never seems to lack."""
        tags = entries_at(store, list(store.ours(TAGS)))
        histories = {}
        for path in store.ours(VERSIONS):
            pipeline, stage, split = VERSIONS.part(path).split("/")
            histories[pipeline, stage, split] = store.versions(pipeline, stage, split)
        manifests = {id_: store.manifest(id_) for id_ in map(MANIFESTS.part, store.ours(MANIFESTS))}
        journaled = replacements.unfinished(store)
        records, checkpoints = list(store.ours(RECORDS)), list(store.ours(CHECKPOINTS))
        return cls(
            tags,
            histories,
            manifests,
            dict(zip(map(RECORDS.part, records), store.records_at(records), strict=True))
            | journaled,
            dict(zip(checkpoints, store.records_at(checkpoints), strict=True)),
        )


def place_of(manifest: Manifest) -> Place:
    return manifest.pipeline, manifest.stage, manifest.split
