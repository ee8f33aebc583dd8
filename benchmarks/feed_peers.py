"""Other libraries' shuffled batches, each in the quickest of its documented set-ups on 2 cores.

`datasets` and Ray Data are quickest if they hand over Arrow batches, which `to_numpy` pads with a
few vectorised calls. Their own NumPy formats leave a list column as one array for each row.
"""

import logging
from collections.abc import Callable, Iterable, Sequence
from functools import partial
from pathlib import Path

import datasets
import grain
import litdata
import numpy as np
import pyarrow as pa
import ray.data
from litdata.streaming import Cache

from benchmarks.feed_rows import BATCH, BUFFER, SHARDS, flat_values
from shardline.feed import Batch

Epoch = Callable[[], Iterable[Batch]]
Shards = Sequence[pa.Table]  # mapped


def datasets_in_numpy(kind: str, shards: Shards) -> Epoch:
    """`Dataset.shuffle` and `with_format("numpy")`, as most users write it."""
    shuffled = _huggingface(shards).shuffle(seed=0).with_format("numpy")

    def padded(batch: Batch) -> Batch:
        return {**batch, "x": _pad(np.concatenate(batch["x"]), np.array([*map(len, batch["x"])]))}

    return lambda: map(padded if kind == "short" else dict, shuffled.iter(BATCH))


def datasets_by_index(shards: Shards) -> Epoch:
    """`Dataset.shuffle`: a permutation of all rows, like ours. Drawing it is not timed."""
    shuffled = _huggingface(shards).shuffle(seed=0).with_format("arrow")
    return lambda: map(to_numpy, shuffled.iter(BATCH))


def datasets_through_buffer(shards: Shards) -> Epoch:
    """`to_iterable_dataset`, which its docs advise for speed: shuffled shards, then a buffer."""
    rows = _huggingface(shards).to_iterable_dataset(SHARDS)
    shuffled = rows.shuffle(seed=0, buffer_size=BUFFER).with_format("arrow")
    return lambda: map(to_numpy, shuffled.iter(BATCH))


def ray_through_buffer(shards: Shards) -> Epoch:
    """Blocks already in the object store, in a random order, then the local shuffle buffer."""
    ray.data.DataContext.get_current().enable_progress_bars = False
    logging.getLogger("ray.data").setLevel(logging.ERROR)
    rows = ray.data.from_arrow(_tables(shards))

    def epoch() -> Iterable[Batch]:
        batches = rows.randomize_block_order().iter_batches(
            batch_size=BATCH,
            batch_format="pyarrow",
            local_shuffle_buffer_size=BUFFER,
            prefetch_batches=0,
        )
        return map(to_numpy, batches)

    return epoch


def grain_by_index(kind: str, shards: Shards) -> Epoch:
    """A permutation of all rows, with no threads, as Grain's docs advise for data in memory."""
    shuffled = grain.MapDataset.source(_Views(shards)).shuffle(seed=0)
    batches = shuffled.batch(BATCH, batch_fn=partial(collate, kind))
    unthreaded = grain.ReadOptions(num_threads=0, prefetch_buffer_size=0)
    return partial(iter, batches.to_iter_dataset(unthreaded))


def litdata_by_chunk(kind: str, table: pa.Table, folder: Path) -> Epoch:
    """Its own format, a chunk for each shard. It shuffles the chunks, and the rows within each.

    Worker processes repay their cost on short rows alone.
    """
    folder.mkdir()
    chunks = Cache(str(folder), chunk_size=len(table) // SHARDS)
    values, offsets = flat_values(table)
    for row in range(len(table)):
        chunks[row] = {"x": values[offsets[row] : offsets[row + 1]], "label": row}
    chunks.done()
    chunks.merge()
    workers = 2 if kind == "short" else 0
    loader = litdata.StreamingDataLoader(
        litdata.StreamingDataset(str(folder), shuffle=True),
        batch_size=BATCH,
        collate_fn=partial(collate, kind),
        num_workers=workers,
        persistent_workers=workers > 0,
    )
    return partial(iter, loader)


def to_numpy(batch: pa.Table) -> Batch:
    x = batch["x"].chunk(0) if batch["x"].num_chunks == 1 else batch["x"].combine_chunks()
    values, label = x.flatten().to_numpy(), batch["label"].to_numpy()
    if pa.types.is_fixed_size_list(x.type):
        return {"x": values.reshape(len(x), -1), "label": label}
    return {"x": _pad(values, np.diff(x.offsets.to_numpy())), "label": label}


def collate(kind: str, rows: Sequence[dict]) -> Batch:
    values = np.concatenate([row["x"] for row in rows])
    label = np.array([row["label"] for row in rows])
    if kind != "short":
        return {"x": values.reshape(len(rows), -1), "label": label}
    return {"x": _pad(values, np.array([len(row["x"]) for row in rows])), "label": label}


def _pad(values: np.ndarray, lengths: np.ndarray) -> np.ndarray:
    padded = np.zeros((len(lengths), lengths.max()), values.dtype)
    padded[np.arange(padded.shape[1]) < lengths[:, None]] = values
    return padded


def _huggingface(shards: Shards) -> datasets.Dataset:
    return datasets.Dataset(pa.concat_tables(_tables(shards)), fingerprint="benchmark")


def _tables(shards: Shards) -> list[pa.Table]:
    """The mapped shards. Rows of one length become fixed-size lists, which need no padding."""
    tables = []
    for table in shards:
        values, offsets = flat_values(table)
        if np.ptp(lengths := np.diff(offsets)) == 0:
            table = table.set_column(0, "x", pa.FixedSizeListArray.from_arrays(values, lengths[0]))
        tables.append(table)
    return tables


class _Views:
    """Rows as views of the mapped shards, which spares Grain the parsing of records."""

    def __init__(self, shards: Shards) -> None:
        self._size = len(shards[0])
        self._shards = list(map(flat_values, shards))

    def __len__(self) -> int:
        return self._size * SHARDS

    def __getitem__(self, index: int) -> dict[str, object]:
        shard, row = divmod(index, self._size)
        values, offsets = self._shards[shard]
        return {"x": values[offsets[row] : offsets[row + 1]], "label": index}
