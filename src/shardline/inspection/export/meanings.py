"""What a column stands for, where its type does not say: the ids of classes, or pictures."""

from collections.abc import Iterator
from typing import TypeAlias

import datasets
import pyarrow as pa
import pyarrow.compute as pc

from shardline.engine.versions import Version
from shardline.formats.display.pictures import thumbnail
from shardline.formats.schema import is_bytes
from shardline.inspection.classes import Declared, class_names
from shardline.store import Manifest, Store
from shardline.tables import read_shard, schema_of

Meaning: TypeAlias = datasets.ClassLabel | datasets.Image


def meanings_of(
    store: Store, version: Version, declared: Declared, manifest: Manifest
) -> Iterator[tuple[str, Meaning]]:
    for field in schema_of(manifest):
        if pa.types.is_integer(field.type):
            if names := class_names(store, version, declared, manifest, field.name):
                yield field.name, datasets.ClassLabel(names=list(map(str, names)))
        elif _holds_files(field.type) and _holds_images(store, manifest, field.name):
            yield field.name, datasets.Image()


def _holds_files(kind: pa.DataType) -> bool:
    if pa.types.is_struct(kind) and sorted(kind.names) == ["bytes", "path"]:
        kind = kind.field("bytes").type  # as `datasets` stores a picture or a sound
    return is_bytes(kind)


def _holds_images(store: Store, manifest: Manifest, column: str) -> bool:
    """Judges by the first value in each shard."""
    columns = (read_shard(store, shard, [column])[0] for shard in manifest.shards)
    firsts = (
        files[pc.index(files.is_valid(), True).as_py()]
        for files in columns
        if files.null_count < len(files)
    )
    return {thumbnail(first) is not None for first in firsts} == {True}
