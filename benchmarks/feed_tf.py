"""`to_tf` and the TFRecord feed beside tuned tf.data, and how long a step waits for the feed.

tf.data is set up by its performance guide: TFRecord files in a random order, interleaved, a buffer
of 10,000 rows, parallel parsing after batching, and a prefetch. A parallel interleave of single
records is slow on 2 cores, so two quicker ones are timed, and the better of them counts.
"""

import tempfile
import time
from collections.abc import Callable, Iterator
from pathlib import Path

import pyarrow as pa
import tensorflow as tf

from benchmarks.corpus import PACKED_LENGTH
from benchmarks.feed_rows import (
    BATCH,
    BUFFER,
    KINDS,
    STEP_SECONDS,
    check_epoch,
    parts,
    real_rows,
    store_rows,
)
from benchmarks.results import Comparison, Figure, Result, best_seconds
from shardline import write_tfrecord
from shardline.feed import Feed
from shardline.feed.tf.steps import Stepper
from shardline.feed.tf.tfrecord import TFRecordFeed, TFRecords

AUTOTUNE = tf.data.AUTOTUNE
INTERLEAVES = {
    "one thread": {"cycle_length": 16},
    "parallel": {"block_length": 64, "num_parallel_calls": AUTOTUNE, "deterministic": False},
}
MAX_WAITING = 2  # per cent


def measure() -> Iterator[Result]:
    waits = []
    for kind in KINDS:
        with tempfile.TemporaryDirectory() as folder:
            table = real_rows(kind)
            feed = store_rows(table, Path(folder, "store")).feed(BATCH)
            yield from compare(kind, table, feed, write_tfrecords(table, Path(folder)))
            waits += waiting(kind, feed)
    yield from waits


def compare(kind: str, table: pa.Table, feed: Feed, files: TFRecords) -> Iterator[Comparison]:
    paths = [str(files.path(index)) for index in range(len(files.rows))]
    sides = {
        "to_tf": feed.to_tf(),
        "TFRecord feed": TFRecordFeed(files, batch_size=BATCH).to_tf(),
        **{name: tuned(kind, paths, options) for name, options in INTERLEAVES.items()},
    }
    for name, dataset in sides.items():
        check_epoch(name, dataset.as_numpy_iterator(), table)
    times = best_seconds({name: graph_drain(dataset) for name, dataset in sides.items()})
    for name, target in [("to_tf", 2), ("TFRecord feed", 1)]:
        seconds = times[name], min(times[peer] for peer in INTERLEAVES)
        yield Comparison(f"{name}, {kind} rows", "tuned tf.data", *seconds, len(table), target)


def write_tfrecords(table: pa.Table, folder: Path) -> TFRecords:
    tables = parts(table)
    paths = [folder / f"{index:02}.tfrecord" for index in range(len(tables))]
    for part, path in zip(tables, paths, strict=True):
        write_tfrecord(part, path)
    return TFRecords(table.schema, list(map(len, tables)), paths.__getitem__)


def tuned(kind: str, paths: list[str], interleave: dict) -> tf.data.Dataset:
    x = {
        "short": tf.io.FixedLenSequenceFeature([], tf.int64, allow_missing=True),
        "packed": tf.io.FixedLenFeature([PACKED_LENGTH], tf.int64),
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
        .interleave(tf.data.TFRecordDataset, **interleave)
        .shuffle(BUFFER)
        .batch(BATCH, drop_remainder=True)
        .map(parse, num_parallel_calls=AUTOTUNE, deterministic=False)
        .prefetch(AUTOTUNE)
    )


def graph_drain(dataset: tf.data.Dataset) -> Callable[[], object]:
    """Runs an epoch in a graph: an eager `next` costs more than making the batch."""

    @tf.function
    def run(iterator: tf.data.Iterator) -> tf.Tensor:
        size = 0
        for batch in iterator:
            size += tf.size(batch["x"])
        return size

    traced = run.get_concrete_function(tf.data.IteratorSpec(dataset.element_spec))
    return lambda: traced(iter(dataset))


def waiting(kind: str, feed: Feed) -> Iterator[Figure]:
    """The share of an epoch spent waiting for input. A sleep stands for a step on a GPU."""
    for loop, share, limit in [
        ("a NumPy loop", numpy_waiting, MAX_WAITING),
        ("Shardline's training loop", training_waiting, MAX_WAITING),
        ("a loop like Keras's fit", fit_waiting, None),  # over it on a constant dataset too
    ]:
        work = f"{STEP_SECONDS * 1000:g} ms steps of {loop} wait for {kind} rows"
        yield Figure(work, 100 * share(feed), "%", limit)


def numpy_waiting(feed: Feed) -> float:
    batches, waited, began = feed.epoch(0), 0.0, time.perf_counter()
    for _ in range(feed.steps):
        asked = time.perf_counter()
        next(batches)
        waited += time.perf_counter() - asked
        time.sleep(STEP_SECONDS)
    return waited / (time.perf_counter() - began)


def training_waiting(feed: Feed) -> float:
    """Each batch is taken from `to_tf` during the step before."""
    stepper = Stepper(lambda _: tf.numpy_function(lambda: time.sleep(STEP_SECONDS), [], []))
    dataset = feed.to_tf()
    sum(stepper.run(dataset, 1))  # traces it
    began = time.perf_counter()
    return sum(stepper.run(dataset, feed.steps)) / (time.perf_counter() - began)


def fit_waiting(feed: Feed) -> float:
    """Each batch is taken from `to_tf` inside a tf.function, just before its step."""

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
