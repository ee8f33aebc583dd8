"""`write_tfrecord` beside tfx-bsl's C++ encoder and beside `tf.train.Example` loops.

All work on one thread. We and the loops write a new file. tfx-bsl has no writer, so it is timed
without one, and with its records written end to end, with no frames or checksums.

The loops are given Python lists ready made. One builds each Example from constructors, as
TensorFlow's guide does, and the other fills each in place.
"""

import itertools
import pickle
import subprocess
import tempfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path

import numpy as np
import pyarrow as pa
import tensorflow as tf

from benchmarks import corpus
from benchmarks.results import Comparison, best_seconds
from shardline import write_tfrecord
from shardline.formats.arrow import write_arrow

TFX_PYTHON = ".bench/tfx-bsl/bin/python"
Rows = dict[str, list]


def measure() -> Iterator[Comparison]:
    for work, ids in [
        ("TFRecord, short rows", corpus.short_rows(200_000)),
        ("TFRecord, 512-token rows", corpus.packed_rows(20_000)),
    ]:
        labels = np.arange(len(ids)) % 77
        table = pa.table({"input_ids": ids.cast(pa.list_(pa.int64())), "label": labels})
        with tempfile.TemporaryDirectory() as folder:
            yield from compare(work, table, Path(folder))


def compare(work: str, table: pa.Table, folder: Path) -> Iterator[Comparison]:
    rows = table.to_pydict()
    writers = {
        "ours": partial(write_tfrecord, table),
        "Example loop": partial(write_with_constructors, rows),
        "Example loop, in place": partial(write_in_place, rows),
    }
    paths = (folder / f"{number}.tfrecord" for number in itertools.count())
    for name, write in writers.items():
        write(path := next(paths))
        check(name, tf.data.TFRecordDataset(str(path)).batch(len(table)).get_single_element(), rows)
    jobs = {name: lambda write=write: write(next(paths)) for name, write in writers.items()}
    with tfx_encoder(table, folder) as encode:
        sides = {"ours": jobs["ours"], "written": lambda: encode(next(paths)), "encoded": encode}
        ours, written, encoded = best_seconds(sides, rounds=7).values()
    check("tfx-bsl", pickle.loads((folder / "records").read_bytes()), rows)
    yield Comparison(work, "tfx-bsl, written unframed", ours, written, len(table), target=2)
    yield Comparison(work, "tfx-bsl, not written", ours, encoded, len(table), target=2)
    times = best_seconds(jobs, rounds=2)
    for peer in list(writers)[1:]:
        yield Comparison(work, peer, times["ours"], times[peer], len(table))


@contextmanager
def tfx_encoder(table: pa.Table, folder: Path) -> Iterator[Callable[..., None]]:
    """A function that has tfx-bsl encode `table`, and write the records if it is given a path."""
    as_lists = pa.ListArray.from_arrays(np.arange(len(table) + 1), table["label"].chunk(0))
    write_arrow(table.set_column(1, "label", as_lists), folder / "rows")
    script = Path(__file__).with_name("tfx_encoder.py")
    command = [TFX_PYTHON, "-P", script, folder / "rows", folder / "records"]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as peer:

        def encode(path: Path | str = "") -> None:
            peer.stdin.write(f"{path}\n".encode())
            peer.stdin.flush()
            if not peer.stdout.readline():
                raise RuntimeError("tfx-bsl's process has ended.")

        encode()
        yield encode


def write_with_constructors(rows: Rows, path: Path) -> None:
    with tf.io.TFRecordWriter(str(path)) as writer:
        for ids, label in zip(rows["input_ids"], rows["label"], strict=True):
            features = {
                "input_ids": tf.train.Feature(int64_list=tf.train.Int64List(value=ids)),
                "label": tf.train.Feature(int64_list=tf.train.Int64List(value=[label])),
            }
            example = tf.train.Example(features=tf.train.Features(feature=features))
            writer.write(example.SerializeToString())


def write_in_place(rows: Rows, path: Path) -> None:
    with tf.io.TFRecordWriter(str(path)) as writer:
        for ids, label in zip(rows["input_ids"], rows["label"], strict=True):
            example = tf.train.Example()
            features = example.features.feature
            features["input_ids"].int64_list.value.extend(ids)
            features["label"].int64_list.value.append(label)
            writer.write(example.SerializeToString())


def check(name: str, records: object, rows: Rows) -> None:
    """Raise unless TensorFlow's own parser finds `rows` in the records."""
    spec = {
        "input_ids": tf.io.RaggedFeature(tf.int64),
        "label": tf.io.FixedLenFeature([], tf.int64),
    }
    found = tf.io.parse_example(records, spec)
    if [found["input_ids"].to_list(), found["label"].numpy().tolist()] != list(rows.values()):
        raise AssertionError(f"{name} wrote other rows")
