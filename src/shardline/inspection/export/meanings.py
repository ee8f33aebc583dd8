"""What a column stands for, where its type does not say: the ids of classes, or pictures."""

from collections.abc import Iterator, Mapping
from typing import Any, TypeAlias

import datasets
import pyarrow as pa
import pyarrow.compute as pc

from shardline.engine.versions import Version
from shardline.formats.display.pictures import thumbnail
from shardline.formats.schema import is_bytes, schema_from_text
from shardline.store import VALUE, Blob, Manifest, Store
from shardline.tables import read_shard, read_value

Meaning: TypeAlias = datasets.ClassLabel | datasets.Image
Declared = Mapping[str, list[str]]
"""The names of the classes of a source's columns, which the store does not keep."""


def meanings_of(
    store: Store, version: Version, declared: Declared, manifest: Manifest
) -> Iterator[tuple[str, Meaning]]:
    for field in _schema(manifest):
        if pa.types.is_integer(field.type):
            if names := _class_names(store, version, declared, manifest, field.name):
                yield field.name, datasets.ClassLabel(names=names)
        elif _holds_files(field.type) and _holds_images(store, manifest, field.name):
            yield field.name, datasets.Image()


def _class_names(
    store: Store, version: Version, declared: Declared, manifest: Manifest, column: str
) -> list[str] | None:
    """Those of its source, or of the `LabelIds` that made it, if it has not changed since."""
    if not manifest.parents:
        sources = {own.stage for own in version.manifests.values() if not own.parents}
        return declared.get(column) if len(sources) == 1 else None
    parents = [own for own in version.manifests.values() if own.id in manifest.parents]
    inputs = [parent for parent in parents if parent.schema]
    for fit in parents:
        if VALUE in fit.files and "LabelIds" in fit.fingerprint["settings"].get("code", ""):
            labels = read_value(store, fit.files[VALUE])
            if _encodes(store, inputs[0], manifest, column, labels):
                return list(map(str, labels["names"]))
    own = _blobs(manifest, column)
    givers = [parent for parent in inputs if own & _blobs(parent, column)]
    if not own or own.difference(*(_blobs(parent, column) for parent in givers)):
        return None
    first, *others = (_class_names(store, version, declared, parent, column) for parent in givers)
    return first if all(names == first for names in others) else None


def _encodes(store: Store, before: Manifest, after: Manifest, column: str, labels: Any) -> bool:
    """Whether each row's id is the place of its name. A stage may use the names in any way."""
    is_labels = isinstance(labels, Mapping) and labels.keys() == {"column", "names"}
    if not is_labels or labels["column"] not in _schema(before).names:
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
    if column not in _schema(manifest).names:
        return set()
    return {shard.place(column)[0].blob for shard in manifest.shards}


def _holds_files(kind: pa.DataType) -> bool:
    if pa.types.is_struct(kind) and sorted(kind.names) == ["bytes", "path"]:
        kind = kind.field("bytes").type  # as `datasets` stores a picture or a sound
    return is_bytes(kind)


def _holds_images(store: Store, manifest: Manifest, column: str) -> bool:
    """By the first value in each shard."""
    columns = (read_shard(store, shard, [column])[0] for shard in manifest.shards)
    firsts = (
        files[pc.index(files.is_valid(), True).as_py()]
        for files in columns
        if files.null_count < len(files)
    )
    return {thumbnail(first) is not None for first in firsts} == {True}


def _schema(manifest: Manifest) -> pa.Schema:
    return schema_from_text(manifest.schema or "")
