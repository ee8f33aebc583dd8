"""`write_tfrecord` beside `tf.train.Example` loops: python -m benchmarks.tfrecord

Both write the same synthetic rows to a new file, on one thread. The loops are given Python lists
ready made. One builds each Example from constructors, as TensorFlow's guide does, and the targets
are set against it. The other fills each Example in place, which is several times faster.
"""

import itertools
import sys
import tempfile
from functools import partial
from pathlib import Path

import numpy as np
import pyarrow as pa
import tensorflow as tf

from benchmarks.harness import Comparison, best_seconds, report
from shardline.formats.tfrecord import write_tfrecord

VOCABULARY = 30_522


def token_rows(lengths: np.ndarray, random: np.random.Generator) -> pa.Table:
    """Rows of ids, log-uniform like words, so that varints of 1, 2 and 3 bytes mix at random."""
    offsets = np.concatenate([[0], lengths.cumsum()])
    ids = (VOCABULARY ** random.random(offsets[-1])).astype(np.int64)
    labels = random.integers(77, size=len(lengths))
    return pa.table({"input_ids": pa.ListArray.from_arrays(offsets, ids), "label": labels})


def write_with_constructors(ids: list[list[int]], labels: list[int], path: Path) -> None:
    with tf.io.TFRecordWriter(str(path)) as writer:
        for row, label in zip(ids, labels, strict=True):
            features = {
                "input_ids": tf.train.Feature(int64_list=tf.train.Int64List(value=row)),
                "label": tf.train.Feature(int64_list=tf.train.Int64List(value=[label])),
            }
            example = tf.train.Example(features=tf.train.Features(feature=features))
            writer.write(example.SerializeToString())


def write_in_place(ids: list[list[int]], labels: list[int], path: Path) -> None:
    with tf.io.TFRecordWriter(str(path)) as writer:
        for row, label in zip(ids, labels, strict=True):
            example = tf.train.Example()
            features = example.features.feature
            features["input_ids"].int64_list.value.extend(row)
            features["label"].int64_list.value.append(label)
            writer.write(example.SerializeToString())


def rows_in(path: Path) -> dict[str, list[object]]:
    spec = {
        "input_ids": tf.io.RaggedFeature(tf.int64),
        "label": tf.io.FixedLenFeature([], tf.int64),
    }
    records = tf.data.TFRecordDataset(str(path)).batch(1 << 20).get_single_element()
    parsed = tf.io.parse_example(records, spec)
    return {"input_ids": parsed["input_ids"].to_list(), "label": parsed["label"].numpy().tolist()}


def compare(work: str, table: pa.Table, target: float) -> list[Comparison]:
    rows = table.to_pydict()
    writers = [
        partial(write_tfrecord, table),
        partial(write_with_constructors, rows["input_ids"], rows["label"]),
        partial(write_in_place, rows["input_ids"], rows["label"]),
    ]
    with tempfile.TemporaryDirectory() as folder:
        paths = (Path(folder, f"{number}.tfrecord") for number in itertools.count())
        for write, path in zip(writers, paths, strict=False):
            write(path)
            if rows_in(path) != rows:
                raise AssertionError(f"{work}: {write.func.__name__} wrote other rows")
        seconds = best_seconds(*(lambda write=write: write(next(paths)) for write in writers))
    ours, constructors, in_place = (len(table) / each for each in seconds)
    return [
        Comparison(work, "Example loop", ours, constructors, target),
        Comparison(work, "Example loop, in place", ours, in_place),
    ]


def comparisons() -> list[Comparison]:
    random = np.random.default_rng(0)
    return [
        *compare("write short rows", token_rows(random.integers(4, 29, 100_000), random), 40),
        *compare("write 512-token rows", token_rows(np.full(10_000, 512), random), 20),
    ]


if __name__ == "__main__":
    sys.exit(report(comparisons()))
