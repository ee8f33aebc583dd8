"""The class names that a column of ids stands for, as its lineage shows."""

from collections.abc import Mapping
from typing import Any

from shardline.engine.given import Chained, ConfigLike
from shardline.engine.versions import Version
from shardline.store import VALUE, Blob, Manifest, Store
from shardline.tables import read_shard, read_value, schema_of

Declared = Mapping[str, list[str]]
"""The class names of a source's columns. Only a chain has them, as the store does not keep them."""


def declared_by(config: ConfigLike) -> Declared:
    return config.class_names if isinstance(config, Chained) else {}


def class_names(
    store: Store, version: Version, declared: Declared, manifest: Manifest, column: str
) -> list[Any] | None:
    """The names that its source or a `LabelIds` fit gave, unless a stage changed the ids since."""
    if not manifest.parents:
        sources = {own.stage for own in version.manifests.values() if not own.parents}
        return declared.get(column) if len(sources) == 1 else None
    parents = [own for own in version.manifests.values() if own.id in manifest.parents]
    inputs = [parent for parent in parents if parent.gives_rows]
    for fit in parents:
        if VALUE in fit.files and "LabelIds" in fit.fingerprint["settings"].get("code", ""):
            labels = read_value(store, fit.files[VALUE])
            if _encodes(store, inputs[0], manifest, column, labels):
                return labels["names"]
    own = _blobs(manifest, column)
    givers = [parent for parent in inputs if own & _blobs(parent, column)]
    if not own or own.difference(*(_blobs(parent, column) for parent in givers)):
        return None
    first, *others = (class_names(store, version, declared, parent, column) for parent in givers)
    return first if all(names == first for names in others) else None


def _encodes(store: Store, before: Manifest, after: Manifest, column: str, labels: Any) -> bool:
    """Whether each row's id is the place of its name. A stage may use the names in any way."""
    is_labels = isinstance(labels, Mapping) and labels.keys() == {"column", "names"}
    if not is_labels or labels["column"] not in schema_of(before).names:
        return False
    if [shard.rows for shard in before.shards] != [shard.rows for shard in after.shards]:
        return False
    ids = {name: id_ for id_, name in enumerate(labels["names"])}
    return all(
        list(map(ids.get, read_shard(store, old, [labels["column"]])[0].to_pylist()))
        == read_shard(store, new, [column])[0].to_pylist()
        for old, new in zip(before.shards, after.shards, strict=True)
    )


def _blobs(manifest: Manifest, column: str) -> set[Blob]:
    if column not in schema_of(manifest).names:
        return set()
    return {shard.place(column)[0].blob for shard in manifest.shards}
