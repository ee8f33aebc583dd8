"""Writes each split's shards as Parquet, one shard in memory at a time."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq

from shardline.engine.versions import Version
from shardline.errors import ConfigError, DataError, ShardlineError
from shardline.formats.portable import portable_schema, portable_table
from shardline.inspection.export.folder import CARD, Folder, part_name, replacing
from shardline.store import Manifest, Shard, Store
from shardline.tables import read_shard, schema_of
from shardline.warning import collecting

PART_BYTES = 2**29
"""A file ends once the shards in it have this size in the store."""


@dataclass(frozen=True)
class Split:
    """`files` are relative to the export's folder, in the order of the rows."""

    rows: int
    files: list[str]
    digest: str


@dataclass(frozen=True)
class Export:
    folder: str
    version: str
    splits: dict[str, Split]
    warnings: list[str]


def export_parquet(
    store: Store, version: Version, stage: str | None, path: Path, classes: Mapping[str, list[str]]
) -> Export:
    """`path/SPLIT/*.parquet` and a card. An earlier export there stays until all is written.

    `classes` has the names that the ids in a source's columns stand for.
    """
    from shardline.inspection.export.readme import readme_of  # `datasets` is slow to import

    splits = _splits(version, stage)
    for manifest in splits.values():
        _require_writable(manifest)
    try:
        with replacing(path, splits) as folder, collecting() as warnings:
            written = {name: _write(store, own, name, folder) for name, own in splits.items()}
            folder.draft(CARD).write_text(
                readme_of(store, version, classes, splits), encoding="utf-8"
            )
    except OSError as error:
        raise ShardlineError(f"Cannot export to {path}: {error}. Give another folder.") from None
    return Export(os.fspath(path), version.id, written, warnings)


def _splits(version: Version, stage: str | None) -> dict[str, Manifest]:
    giving = [own for own in version.manifests.values() if own.gives_rows]
    if stage is None:
        splits = {split: version.rows(split) for split in version.ends}
    else:
        splits = {own.split: own for own in giving if own.stage == stage}
    if not splits:
        stages = ", ".join(dict.fromkeys(own.stage for own in giving))
        raise ConfigError(f"In {version}, no stage {stage!r} gives rows. These do: {stages}.")
    return splits


def _require_writable(manifest: Manifest) -> None:
    for field in schema_of(manifest):
        try:
            pq.ParquetWriter(pa.MockOutputStream(), portable_schema(pa.schema([field]))).close()
        except pa.ArrowException:
            raise DataError(
                f"The column {field.name!r} is {field.type}, which Parquet cannot hold. Remove or "
                "convert it in a stage."
            ) from None


def _write(store: Store, manifest: Manifest, split: str, folder: Folder) -> Split:
    schema = portable_schema(schema_of(manifest))
    parts = _parts(manifest.shards)
    names = [part_name(split, number, len(parts)) for number in range(len(parts))]
    for name, shards in zip(names, parts, strict=True):
        with pq.ParquetWriter(folder.draft(name), schema, compression="zstd") as writer:
            for shard in shards:
                writer.write_table(portable_table(read_shard(store, shard)))
    return Split(manifest.rows, names, manifest.digest)


def _parts(shards: Sequence[Shard]) -> list[list[Shard]]:
    """The shards of each file. A split with no rows gets one file, so that it keeps its columns."""
    parts: list[list[Shard]] = [[]]
    size = 0
    for shard in (shard for shard in shards if shard.rows):
        if size >= PART_BYTES:
            parts.append([])
            size = 0
        parts[-1].append(shard)
        size += shard.size
    return parts
