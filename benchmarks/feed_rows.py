"""What the feed's benchmarks share: shards of rows, and the check of an epoch.

It needs only NumPy and pyarrow. In every table, `x` holds the values and `label` the row's number.
"""

from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa

from shardline.feed import Shards
from shardline.formats.arrow import read_arrow, write_arrow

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


def write_parts(table: pa.Table, folder: Path, *, filtered: bool) -> Shards:
    """Each column in a file of its own. If `filtered`, a random half of its rows are selected."""
    tables, rng, selections = parts(table), np.random.default_rng(0), []
    for index, part in enumerate(tables):
        rows, stored = None, part
        if filtered:
            rows = np.sort(rng.permutation(2 * len(part))[: len(part)])
            sources = rng.integers(len(part), size=2 * len(part))
            sources[rows] = np.arange(len(part))
            stored = part.take(sources)
        selections.append(rows)
        for name in table.schema.names:
            write_arrow(stored.select([name]), folder / f"{index}-{name}-{filtered}.arrow")

    def load(index: int) -> list[tuple[pa.Table, np.ndarray | None]]:
        paths = (folder / f"{index}-{name}-{filtered}.arrow" for name in table.schema.names)
        return [(read_arrow(path), selections[index]) for path in paths]

    return Shards(table.schema, list(map(len, tables)), load, "benchmark")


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
        labels = np.asarray(batch["label"]).tolist()
        if len(labels) != BATCH:
            raise AssertionError(f"{name} gave a batch of {len(labels)} rows")
        for label, padded in zip(labels, np.asarray(batch["x"]), strict=True):
            row, flat = values[offsets[label] : offsets[label + 1]], padded.ravel()
            if not np.array_equal(flat[: len(row)], row) or flat[len(row) :].any():
                raise AssertionError(f"{name} changed row {label}")
        order += labels
    if sorted(order) != list(range(len(table))) or order == sorted(order):
        raise AssertionError(f"{name} did not give every row once, in a random order")
