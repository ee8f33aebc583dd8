"""The feed beside its peers, over 64 shards: python -m benchmarks.feed

Every side gives shuffled, padded batches of 128 from files in the page cache, and is first checked
to give each row once. `datasets` shuffles by index and iterates in NumPy format. Grain shuffles and
batches a source of mapped arrays, with no threads, as its docs advise for data in memory.
tf.data interleaves TFRecord files, and parses after batching, with AUTOTUNE throughout.
"""

import sys
import tempfile
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import partial
from pathlib import Path

import datasets
import grain
import numpy as np
import pyarrow as pa
import tensorflow as tf
from rich.console import Console
from rich.table import Table

from benchmarks.feed_rows import (
    BATCH,
    KINDS,
    STEP_SECONDS,
    check_epoch,
    flat_values,
    make_rows,
    parts,
    write_shards,
)
from benchmarks.harness import Comparison, best_seconds, report
from shardline.feed import Batch, Feed, Shards
from shardline.feed.tf_steps import Stepper
from shardline.feed.tfrecord import TFRecordFeed, TFRecords
from shardline.formats.tfrecord import write_tfrecord

ROWS = 65_536
MAX_WAITING = 0.02
AUTOTUNE = tf.data.AUTOTUNE


def pad(rows: Sequence[np.ndarray]) -> np.ndarray:
    lengths = np.array([len(row) for row in rows])
    padded = np.zeros((len(rows), lengths.max()), rows[0].dtype)
    padded[np.arange(padded.shape[1]) < lengths[:, None]] = np.concatenate(rows)
    return padded


def datasets_peer(kind: str, shards: Shards) -> Callable[[], Iterator[Batch]]:
    table = pa.concat_tables(map(shards.load, range(len(shards.rows))))
    if kind == "image":  # datasets has no type for Arrow's tensors
        table = table.set_column(0, "x", table["x"].cast(table["x"].type.storage_type))
    shuffled = datasets.Dataset(table, fingerprint=kind).shuffle(seed=0).with_format("numpy")
    shape = {"short": pad, "packed": np.asarray, "image": lambda x: x.reshape(-1, 28, 28)}[kind]
    return lambda: ({**batch, "x": shape(batch["x"])} for batch in shuffled.iter(BATCH))


class GrainSource:
    """Rows as views of the mapped shards, which is quicker than parsing ArrayRecord files."""

    def __init__(self, shards: Shards) -> None:
        self.size = shards.rows[0]
        self.shards = [flat_values(shards.load(index)) for index in range(len(shards.rows))]
        self.shape = getattr(shards.schema.field("x").type, "shape", [-1])

    def __len__(self) -> int:
        return self.size * len(self.shards)

    def __getitem__(self, index: int) -> dict[str, object]:
        shard, row = divmod(index, self.size)
        values, offsets = self.shards[shard]
        return {"x": values[offsets[row] : offsets[row + 1]].reshape(self.shape), "label": index}


def grain_peer(kind: str, shards: Shards) -> grain.IterDataset:
    def pad_batch(rows: Sequence[dict]) -> Batch:
        return {"x": pad([row["x"] for row in rows]), "label": np.array([r["label"] for r in rows])}

    shuffled = grain.MapDataset.source(GrainSource(shards)).shuffle(seed=0)
    batches = shuffled.batch(BATCH, batch_fn=pad_batch if kind == "short" else None)
    return batches.to_iter_dataset(grain.ReadOptions(num_threads=0, prefetch_buffer_size=0))


def tf_data_peer(kind: str, paths: list[str]) -> tf.data.Dataset:
    x = {
        "short": tf.io.FixedLenSequenceFeature([], tf.int64, allow_missing=True),
        "packed": tf.io.FixedLenFeature([512], tf.int64),
        "image": tf.io.FixedLenFeature([], tf.string),
    }[kind]

    def parse(records: tf.Tensor) -> dict[str, tf.Tensor]:
        batch = tf.io.parse_example(records, {"x": x, "label": tf.io.FixedLenFeature([], tf.int64)})
        if kind == "image":
            batch["x"] = tf.reshape(tf.io.decode_raw(batch["x"], tf.uint8), [-1, 28, 28])
        return batch

    return (
        tf.data.Dataset.from_tensor_slices(paths)
        .shuffle(len(paths))
        .interleave(tf.data.TFRecordDataset, num_parallel_calls=AUTOTUNE, deterministic=False)
        .shuffle(10_000)
        .batch(BATCH, drop_remainder=True)
        .map(parse, num_parallel_calls=AUTOTUNE, deterministic=False)
        .prefetch(AUTOTUNE)
    )


def write_tfrecords(table: pa.Table, folder: Path) -> TFRecords:
    tables = parts(table)
    paths = [folder / f"{index:02}.tfrecord" for index in range(len(tables))]
    for part, path in zip(tables, paths, strict=True):
        write_tfrecord(part, path)
    return TFRecords(table.schema, list(map(len, tables)), paths.__getitem__)


def drain(epoch: Callable[[], Iterable[Batch]]) -> None:
    for _ in epoch():
        pass


def graph_drain(dataset: tf.data.Dataset) -> Callable[[], object]:
    """Runs an epoch in a graph: an eager `next` costs more than making the batch."""

    @tf.function
    def run(iterator: tf.data.Iterator) -> tf.Tensor:
        size = 0
        for batch in iterator:
            size += tf.size(batch["x"])
        return size

    traced = run.get_concrete_function(iter(dataset))
    return lambda: traced(iter(dataset))


def numpy_waiting(feed: Feed) -> float:
    """The share of an epoch spent in `next`. A sleep stands for a step on an accelerator."""
    batches, waited, began = feed.epoch(0), 0.0, time.perf_counter()
    for _ in range(feed.steps):
        asked = time.perf_counter()
        next(batches)
        waited += time.perf_counter() - asked
        time.sleep(STEP_SECONDS)
    return waited / (time.perf_counter() - began)


def training_waiting(feed: Feed) -> float:
    """The same for `to_tf` in Shardline's training loop, which takes each batch a step ahead."""
    stepper = Stepper(lambda _: tf.numpy_function(lambda: time.sleep(STEP_SECONDS), [], []))
    dataset = feed.to_tf()
    sum(stepper.run(dataset, 1))  # traces it
    began = time.perf_counter()
    return sum(stepper.run(dataset, feed.steps)) / (time.perf_counter() - began)


def fit_waiting(feed: Feed) -> float:
    """The same, with `next` inside a tf.function before each step, as `model.fit` calls it."""

    @tf.function
    def fetch(iterator: tf.data.Iterator) -> tuple[tf.Tensor, tf.Tensor]:
        asked = tf.timestamp()
        with tf.control_dependencies([asked]):
            batch = next(iterator)
        with tf.control_dependencies(tf.nest.flatten(batch)):
            return tf.timestamp() - asked, batch["x"]

    dataset = feed.to_tf()
    fetch(iter(dataset))  # traces it
    iterator, waits, began = iter(dataset), [], time.perf_counter()
    for _ in range(feed.steps):
        waits.append(fetch(iterator)[0])
        time.sleep(STEP_SECONDS)
    elapsed = time.perf_counter() - began
    return float(sum(waits)) / elapsed


def compare(kind: str, folder: Path) -> tuple[list[Comparison], list[float]]:
    """The comparisons for one kind of row, and the waiting for NumPy and for tf.data."""
    table = make_rows(kind, ROWS)
    shards, files = write_shards(table, folder), write_tfrecords(table, folder)
    feed = Feed(shards, batch_size=BATCH)
    in_numpy = {
        "feed": feed.epoch,
        "datasets": datasets_peer(kind, shards),
        "Grain": partial(iter, grain_peer(kind, shards)),
    }
    in_tf = {
        "to_tf": feed.to_tf(),
        "TFRecord feed": TFRecordFeed(files, batch_size=BATCH).to_tf(),
        "tf.data": tf_data_peer(kind, sorted(map(str, folder.glob("*.tfrecord")))),
    }
    for name, epoch in (in_numpy | {k: v.as_numpy_iterator for k, v in in_tf.items()}).items():
        check_epoch(name, epoch(), table)

    jobs = {name: partial(drain, epoch) for name, epoch in in_numpy.items()}
    jobs |= {name: graph_drain(dataset) for name, dataset in in_tf.items()}
    rate = dict(zip(jobs, np.divide(len(table), best_seconds(*jobs.values())), strict=True))
    return [
        Comparison(f"{kind}, NumPy", "datasets", rate["feed"], rate["datasets"], 10),
        Comparison(f"{kind}, NumPy", "Grain", rate["feed"], rate["Grain"], 10),
        Comparison(f"{kind}, to_tf", "tf.data", rate["to_tf"], rate["tf.data"], 1.5),
        Comparison(f"{kind}, TFRecord feed", "tf.data", rate["TFRecord feed"], rate["tf.data"]),
    ], [numpy_waiting(feed), training_waiting(feed), fit_waiting(feed)]


def main() -> int:
    comparisons, missed = [], False
    waiting = Table(
        "waiting against a 5 ms step",
        "NumPy",
        "to_tf, our loop",
        "to_tf, as fit",
        "target of the first two",
    )
    for kind in KINDS:
        with tempfile.TemporaryDirectory() as folder:
            compared, shares = compare(kind, Path(folder))
        comparisons += compared
        late = max(shares[:2]) >= MAX_WAITING  # the third is over it for a constant dataset too
        missed |= late
        target = f"under {MAX_WAITING:.0%}" + " missed" * late
        waiting.add_row(kind, *(f"{share:.2%}" for share in shares), target)
    status = report(comparisons)
    Console().print(waiting)
    return max(status, int(missed))


if __name__ == "__main__":
    sys.exit(main())
