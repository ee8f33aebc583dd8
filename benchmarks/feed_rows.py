"""What the feed's benchmarks share: shards of rows, and the check of an epoch.

It needs only NumPy and pyarrow. In every table, `x` holds the values and `label` the row's number.
"""

from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import pyarrow as pa

import shardline
from shardline.feed import Shards
from shardline.formats.arrow import read_arrow, write_arrow

if TYPE_CHECKING:
    from shardline import Dataset

WHOLE, IN_BLOBS, FILTERED = LAYOUTS = ("whole shards", "in two blobs", "behind a filter")
COLUMNS = ("x", "label")
KINDS = ("short", "packed", "image")
SHARDS = 64
ROWS = SHARDS * 1024
BATCH = 128
BUFFER = 10_000  # rows, for a peer that shuffles through a buffer
STEP_SECONDS = 0.005


def real_rows(kind: str) -> pa.Table:
    from benchmarks import corpus  # it needs tokenizers, which the GPU benchmark does without

    make = {"short": corpus.short_rows, "packed": corpus.packed_rows, "image": corpus.image_rows}
    return pa.table({"x": make[kind](ROWS), "label": np.arange(ROWS)})


def parts(table: pa.Table) -> list[pa.Table]:
    size = len(table) // SHARDS
    return [table.slice(start, size) for start in range(0, len(table), size)]


def write_shards(table: pa.Table, folder: Path) -> Shards:
    tables = parts(table)
    paths = [folder / f"{index:02}.arrow" for index in range(len(tables))]
    for part, path in zip(tables, paths, strict=True):
        write_arrow(part, path)
    return Shards(table.schema, list(map(len, tables)), lambda i: read_arrow(paths[i]), "benchmark")


def store_rows(table: pa.Table, folder: Path, layout: str = WHOLE) -> "Dataset":
    """`table` as a pipeline leaves it in a store. Its feeds should ask for `COLUMNS`."""
    size, options = len(table) // SHARDS, {"store": folder, "cluster": "inline"}
    if layout == IN_BLOBS:
        unlabelled = shardline.read(table.rename_columns(["x", "id"]), shard_rows=size, **options)
        # A named function would have this package imported anew, and LitData pickles parts of it.
        return unlabelled.map(lambda batch: {"label": batch["id"]}, reads=["id"]).dataset()
    if layout == FILTERED:  # which drops a random half of each shard
        rng = np.random.default_rng(0)
        kept = rng.permuted(np.tile([True, False], (SHARDS, size)), axis=1).ravel()
        rows = np.where(kept, kept.cumsum() - 1, rng.integers(len(table), size=len(kept)))
        twice = table.take(rows).append_column("kept", [kept])
        return shardline.read(twice, shard_rows=2 * size, **options).where("kept").dataset()
    return shardline.read(table, shard_rows=size, **options).dataset()


def flat_values(table: pa.Table) -> tuple[np.ndarray, np.ndarray]:
    """The values of `x` end to end, and the offset of each row in them."""
    x = table["x"].chunk(0)
    if isinstance(x, pa.FixedShapeTensorArray):
        return x.storage.values.to_numpy(), np.arange(len(x) + 1) * x.storage.type.list_size
    return x.values.to_numpy(), x.offsets.to_numpy()


def drain(batches: Iterable[object]) -> None:
    for _ in batches:
        pass


def check_epoch(name: str, batches: Iterable[Mapping[str, Any]], table: pa.Table) -> None:
    """Raise unless `batches` hold each row of `table` once, shuffled, padded with zeros."""
    values, offsets = flat_values(table)
    order = []
    for batch in batches:
        labels = np.asarray(batch["label"]).astype(np.int64)
        if len(labels) != BATCH:
            raise AssertionError(f"{name} gave a batch of {len(labels)} rows")
        padded = np.asarray(batch["x"]).reshape(BATCH, -1)
        rows = [values[offsets[label] : offsets[label + 1]] for label in labels.tolist()]
        filled = np.arange(padded.shape[1]) < (offsets[labels + 1] - offsets[labels])[:, None]
        if not np.array_equal(padded[filled], np.concatenate(rows)) or padded[~filled].any():
            raise AssertionError(f"{name} changed one of the rows {labels}")
        order += labels.tolist()
    if sorted(order) != list(range(len(table))) or order == sorted(order):
        raise AssertionError(f"{name} did not give every row once, in a random order")
