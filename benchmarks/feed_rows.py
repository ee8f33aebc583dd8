"""Synthetic rows for the feed's benchmarks. It needs only NumPy and pyarrow."""

from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa

from shardline.feed import Shards
from shardline.formats.arrow import read_arrow, write_arrow

KINDS = ("short", "packed", "image")
SHARDS = 64
BATCH = 128
STEP_SECONDS = 0.005


def make_rows(kind: str, count: int) -> pa.Table:
    """`x` holds about 16 ids, 512 ids or 28 × 28 pixels, and `label` is the row's number."""
    random = np.random.default_rng(0)
    if kind == "image":
        pixels = random.integers(256, size=(count, 28, 28), dtype=np.uint8)
        x = pa.FixedShapeTensorArray.from_numpy_ndarray(pixels)
    else:
        lengths = random.integers(4, 29, count) if kind == "short" else np.full(count, 512)
        offsets = np.concatenate([[0], lengths.cumsum()])
        ids = 30_522 ** random.random(offsets[-1], np.float32)  # log-uniform, like words
        x = pa.ListArray.from_arrays(offsets, ids.astype(np.int32))
    return pa.table({"x": x, "label": np.arange(count)})


def parts(table: pa.Table) -> list[pa.Table]:
    size = len(table) // SHARDS
    return [table.slice(start, size) for start in range(0, len(table), size)]


def write_shards(table: pa.Table, folder: Path) -> Shards:
    tables = parts(table)
    paths = [folder / f"{index:02}.arrow" for index in range(len(tables))]
    for part, path in zip(tables, paths, strict=True):
        write_arrow(part, path)
    return Shards(table.schema, list(map(len, tables)), lambda i: read_arrow(paths[i]), "synthetic")


def flat_values(table: pa.Table) -> tuple[np.ndarray, np.ndarray]:
    """The values of `x` end to end, and the offset of each row in them."""
    x = table["x"].chunk(0)
    if isinstance(x, pa.FixedShapeTensorArray):
        return x.storage.values.to_numpy(), np.arange(len(x) + 1) * x.storage.type.list_size
    return x.values.to_numpy(), x.offsets.to_numpy()


def check_epoch(name: str, batches: Iterable[Mapping[str, Any]], table: pa.Table) -> None:
    """Raise unless `batches` hold each row of `table` once, shuffled, padded with zeros."""
    values, offsets = flat_values(table)
    order = []
    for batch in batches:
        labels = np.asarray(batch["label"]).tolist()
        for label, padded in zip(labels, np.asarray(batch["x"]), strict=True):
            row, flat = values[offsets[label] : offsets[label + 1]], padded.ravel()
            if not np.array_equal(flat[: len(row)], row) or flat[len(row) :].any():
                raise AssertionError(f"{name} changed row {label}")
        order += labels
    if sorted(order) != list(range(len(table))) or order == sorted(order):
        raise AssertionError(f"{name} did not give every row once, in a random order")
