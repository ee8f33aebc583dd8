"""One exact version of a stage's rows. Reading it needs only NumPy, pyarrow and blake3."""

import json
import operator
import os
from collections.abc import Iterator, Sequence
from functools import cache, cached_property
from typing import TYPE_CHECKING, Any, Literal, Self

import numpy as np
import pyarrow as pa

from shardline.errors import ConfigError, StoreError
from shardline.feed import Feed
from shardline.feed.stored import StoredFeeds
from shardline.feed.tf.tfrecord import TFRecordFeed
from shardline.formats.display.html import html_table
from shardline.formats.frames import to_frame
from shardline.formats.huggingface import mapped_dataset
from shardline.formats.python import to_python
from shardline.formats.schema import empty_table, schema_from_text
from shardline.store import FEATURES, Manifest, Shard, Store, manifest_path
from shardline.store.readers import HeldStore
from shardline.tables import read_dropped, read_shard
from shardline.tables.compaction import Stored, whole_blobs
from shardline.tables.indexing import numbers_of
from shardline.tables.origins import RowSource, source_of
from shardline.tables.reading import RowNumbers, read_rows

if TYPE_CHECKING:
    import datasets
    import pandas as pd

ROWS_SHOWN = 10
_ROWS_AT_ONCE = 256


class Dataset:
    """The shards that one manifest lists. It never changes, whatever runs later.

    `gc` keeps them while it or one of its feeds lives, if this process may write to the store.

    data = Dataset.open(uri)
    for batch in data.feed(batch_size=128).epoch(0):
        ...
    """

    def __init__(self, store: Store, manifest: Manifest, unstored: Sequence[Manifest] = ()) -> None:
        """`unstored` lists this manifest and its ancestors, where no run has stored them yet."""
        self.store = HeldStore(store.uri, _claim_on(manifest, unstored))
        self.manifest = manifest
        self._unstored = unstored

    @classmethod
    def open(cls, manifest_uri: str | os.PathLike[str]) -> Self:
        """Open the version at `manifest_uri`. This needs no config, code or source files."""
        uri = os.fspath(manifest_uri)
        manifest_id = uri.rpartition("/")[2].removesuffix(".json")
        store = Store(uri.removesuffix(manifest_path(manifest_id)))
        manifest = store.manifest(manifest_id)
        if manifest is None or manifest.schema is None:
            raise StoreError(
                f"{uri} is missing, damaged, or not a dataset's manifest. Pass a dataset's "
                "`manifest_uri`, or find the current one with `open_dataset`. `gc` removes old "
                "versions that have no tag."
            )
        return cls(store, manifest)

    @property
    def manifest_uri(self) -> str:
        """The address that `open` takes. Asking for it stores the manifest if no run has yet."""
        try:
            for manifest in self._unstored:
                self.store.files.write(manifest_path(manifest.id), manifest.encode())
        except StoreError as error:
            if twin := self._stored_twin():
                return self.store.uri_of(twin)
            raise StoreError(
                f"{self!r} can be read, but has no `manifest_uri` until a run stores its manifest. "
                f"Run the pipeline as someone who may write to the store. {error}"
            ) from None
        self._unstored = ()
        return self.store.uri_of(self.manifest)

    @property
    def digest(self) -> str:
        """A hash that is equal for the same rows in the same shards, on any machine."""
        return self.manifest.digest

    @cached_property
    def schema(self) -> pa.Schema:
        return schema_from_text(self.manifest.schema or "")

    @property
    def features(self) -> dict[str, Any]:
        """The description of the features in the TFRecord files."""
        self._require_export()
        return json.loads(self.store.checked(self.manifest.files[FEATURES]).read_bytes())

    def __len__(self) -> int:
        return self.manifest.rows

    def __repr__(self) -> str:
        return f"<Dataset {self._name}: {len(self):,} rows of {', '.join(self.schema.names)}>"

    def _repr_html_(self) -> str:
        first = self._rows(numbers_of(slice(ROWS_SHOWN), len(self)))
        return html_table(first, f"{self._name}: {len(self):,} rows")

    def __getitem__(self, index: Any) -> Any:
        """A row as a dict, several as a dict of lists, or a column as a list. Reads only those."""
        if isinstance(index, str):
            if index not in self.schema.names:
                raise KeyError(f"{index} (the columns are: {', '.join(self.schema.names)})")
            tables = (read_shard(self.store, shard, [index]) for shard in self.manifest.shards)
            return [value for table in tables for value in to_python(table[index])]
        columns = _as_lists(self._rows(numbers_of(index, len(self))))
        if isinstance(index, slice) or np.ndim(index):
            return columns
        return {name: values[0] for name, values in columns.items()}

    def __iter__(self) -> Iterator[dict[str, Any]]:
        """Each row as a dict, from one shard at a time."""
        for table in map(self._read, self.manifest.shards):
            for start in range(0, len(table), _ROWS_AT_ONCE):
                columns = _as_lists(table.slice(start, _ROWS_AT_ONCE))
                for row in zip(*columns.values(), strict=True):
                    yield dict(zip(columns, row, strict=True))

    def files(self, format: Literal["arrow", "tfrecord"] = "arrow") -> list[str]:
        """The shards' paths or URIs, in the order of the rows. Each is checked for its size.

        A shard that is not one file already is copied into one, the first time that it is wanted.
        """
        if format not in ("arrow", "tfrecord"):
            raise ConfigError(f"There are no {format!r} files. Ask for 'arrow' or 'tfrecord'.")
        if format == "tfrecord":
            self._require_export()
        shards = self.manifest.shards if format == "arrow" else self.manifest.tfrecords
        self.store.require(shard.blob for shard in shards if shard.is_whole)
        return [home.files.uri(blob.path) for home, blob in self._whole(shards)]

    def to_arrow(self) -> pa.Table:
        """All rows, memory-mapped and not copied. From S3, they may outgrow the local cache."""
        return pa.concat_tables(
            [*map(self._read, self.manifest.shards)] or [empty_table(self.schema)]
        )

    def to_pandas(self) -> "pd.DataFrame":
        """A copy of all rows. Tensors keep their shapes, and integers with nulls stay exact."""
        return to_frame(self.to_arrow())

    def to_huggingface(self) -> "datasets.Dataset":
        """All rows as a `datasets.Dataset` that maps `files()`. Tensors are nested lists."""
        paths = [home.checked(blob) for home, blob in self._whole(self.manifest.shards)]
        return mapped_dataset(paths, self.schema, self.digest)

    def set_aside(self) -> pa.Table:
        """The input rows that the stage failed on, each with its reason in `_error`."""
        return pa.concat_tables([*map(self._read, self.manifest.set_aside)] or [pa.table({})])

    def dropped(self) -> pa.Table:
        """The input rows that the stage dropped, each with its reason in `_reason`.

        After `dedup` and `decontaminate`, `_matched` is the row that it matched, and
        `_matched_row` that row's number in its split.
        """
        return read_dropped(self.store, self.manifest)

    def source_of(self, row: int) -> RowSource:
        """The source file of `data[row]` and its row in that file, as far as they are known."""
        [number] = numbers_of(operator.index(row), len(self)).tolist()
        unstored = {manifest.id: manifest for manifest in self._unstored}
        find = cache(lambda id_: unstored.get(id_) or self.store.required_manifest(id_))
        return source_of(self.store, self.manifest, number, find)

    def feed(self, batch_size: int = 128, **options: Any) -> Feed:
        """Shuffled, padded, prefetched batches. `Feed` describes the options."""
        return self._feeds().arrow(batch_size, options)

    def tfrecord_feed(self, batch_size: int = 128, **options: Any) -> TFRecordFeed:
        """Batches from the TFRecord files, by native tf.data. `TFRecordFeed` has the options."""
        if options.pop("mix", None) is not None:
            raise ConfigError("TFRecord files are read in order, so `mix` needs `feed`, of Arrow.")
        self._require_export()
        return self._feeds().tfrecord(batch_size, options)

    def _feeds(self) -> StoredFeeds:
        return StoredFeeds(self.store, self.manifest, self.schema, repr(self))

    @property
    def _name(self) -> str:
        return f"{self.manifest.pipeline}/{self.manifest.stage}/{self.manifest.split}"

    def _whole(self, shards: Sequence[Shard]) -> list[Stored]:
        found = whole_blobs(self.store, shards)
        pairs = zip(shards, found, strict=True)
        self.store.hold(copy.blob.path for shard, copy in pairs if not shard.is_whole)
        return found

    def _stored_twin(self) -> Manifest | None:
        """A stored version of this stage with the same rows and files, in the same order."""
        own = self.manifest
        ids = self.store.versions(own.pipeline, own.stage, own.split)
        stored = filter(None, map(self.store.manifest, ids))
        alike = (each for each in stored if each.digest == own.digest)
        return next((each for each in alike if [*each.blobs()] == [*own.blobs()]), None)

    def _read(self, shard: Shard) -> pa.Table:
        return read_shard(self.store, shard)

    def _rows(self, numbers: RowNumbers) -> pa.Table:
        if not len(numbers):
            return empty_table(self.schema)
        return read_rows(self.store, self.manifest.shards, numbers)

    def _require_export(self) -> None:
        if FEATURES not in self.manifest.files:
            raise ConfigError(
                f"{self!r} has no TFRecord files. Add `export: [tfrecord]` to the config, run it, "
                "and open its last stage."
            )


def _claim_on(manifest: Manifest, unstored: Sequence[Manifest]) -> Iterator[str]:
    """The paths that `gc` must keep. It cannot look up what an unstored manifest needs."""
    yield manifest_path(manifest.id)
    for each in unstored:
        yield from map(manifest_path, each.parents)
        yield from (blob.path for blob in each.blobs())


def _as_lists(table: pa.Table) -> dict[str, list[Any]]:
    return {name: to_python(table[name]) for name in table.schema.names}
