"""The usual steps in tuning tf.data, one after another, and the feed beside each.

The job is Fashion-MNIST as PNG bytes: decode, resize and standardise each picture, shuffle, batch,
then shift and flip at random. Every side runs the same augmentation, on whole batches. The epochs
timed come after the first, so tf.data's cache is full and our shards are stored.

tf.data would make maps parallel and add a prefetch by itself. That is turned off, so that each
rung shows what it adds.
"""

import io
import tempfile
import time
from collections.abc import Iterator
from functools import partial
from pathlib import Path

import numpy as np
import pyarrow as pa
import tensorflow as tf
from PIL import Image

from benchmarks import corpus
from benchmarks.feed_rows import BATCH, BUFFER, SHARDS, STEP_SECONDS, write_shards
from benchmarks.feed_tf import AUTOTUNE, graph_drain
from benchmarks.results import Comparison, best_seconds
from shardline.feed import Feed

ROWS = SHARDS * 256
SIDE = 32
SHIFT = 2
RUNGS = ("naive", "+ parallel map", "+ cache", "+ prefetch")

Tensors = dict[str, tf.Tensor]


def measure() -> Iterator[Comparison]:
    files = [png(pixels) for pixels in corpus.image_rows(ROWS).to_numpy_ndarray()]
    prepared = np.stack([prepare(file) for file in files])
    x = pa.FixedShapeTensorArray.from_numpy_ndarray(prepared)
    with tempfile.TemporaryDirectory() as folder:
        shards = write_shards(pa.table({"x": x, "label": np.arange(ROWS)}), Path(folder))
        datasets = {"ours": Feed(shards, batch_size=BATCH, augment_tf=augment).to_tf()}
        datasets |= {name: rung(name, files) for name in RUNGS}
        for name, dataset in datasets.items():
            check(name, dataset, prepared)  # which also fills the caches
        for work, job in [
            ("Ladder, no step", graph_drain),
            (f"Ladder, {STEP_SECONDS * 1000:g} ms steps", lambda dataset: partial(train, dataset)),
        ]:
            times = best_seconds({name: job(each) for name, each in datasets.items()}, rounds=2)
            for name in RUNGS:
                yield Comparison(work, f"tf.data, {name}", times["ours"], times[name], ROWS)


def rung(name: str, files: list[bytes]) -> tf.data.Dataset:
    """The pipeline with every improvement up to `name`."""
    improvements = RUNGS[: RUNGS.index(name) + 1]
    calls = AUTOTUNE if "+ parallel map" in improvements else None
    rows = tf.data.Dataset.from_tensor_slices({"x": files, "label": np.arange(len(files))})
    rows = rows.map(lambda row: {**row, "x": prepare_in_tf(row["x"])}, calls)
    if "+ cache" in improvements:
        rows = rows.cache()
    seeds = tf.data.Dataset.random(rerandomize_each_iteration=True).batch(2, drop_remainder=True)
    batches = rows.shuffle(BUFFER).batch(BATCH, drop_remainder=True)
    batches = tf.data.Dataset.zip(batches, seeds).map(augment, calls)
    if "+ prefetch" in improvements:
        batches = batches.prefetch(AUTOTUNE)
    as_written = tf.data.Options()
    as_written.experimental_optimization.map_parallelization = False
    as_written.experimental_optimization.inject_prefetch = False
    return batches.with_options(as_written)


def png(pixels: np.ndarray) -> bytes:
    Image.fromarray(pixels).save(file := io.BytesIO(), "png")
    return file.getvalue()


def prepare(file: bytes) -> np.ndarray:
    """What a map stage would store."""
    image = Image.open(io.BytesIO(file)).convert("F")
    pixels = np.atleast_3d(image.resize((SIDE, SIDE), Image.Resampling.BILINEAR))
    return (pixels - pixels.mean()) / pixels.std()


def prepare_in_tf(file: tf.Tensor) -> tf.Tensor:
    pixels = tf.image.resize(tf.io.decode_png(file, channels=1), [SIDE, SIDE])
    return tf.image.per_image_standardization(pixels)


def augment(batch: Tensors, seed: tf.Tensor) -> Tensors:
    """Moves the batch by up to SHIFT pixels, and mirrors about half of its pictures.

    They also go on unchanged as `before`, for `check`. That copies nothing.
    """
    of_shift, of_flip = tf.unstack(tf.random.split(seed))
    padded = tf.pad(batch["x"], [[0, 0], [SHIFT, SHIFT], [SHIFT, SHIFT], [0, 0]])
    moved = tf.image.stateless_random_crop(padded, batch["x"].shape, of_shift)
    flipped = tf.image.stateless_random_flip_left_right(moved, of_flip)
    return {**batch, "x": flipped, "before": batch["x"]}


def train(dataset: tf.data.Dataset) -> None:
    for _ in dataset:
        time.sleep(STEP_SECONDS)


def check(name: str, dataset: tf.data.Dataset, prepared: np.ndarray) -> None:
    """Raise unless an epoch gives each prepared picture once, and augments most of them."""
    batches = list(dataset.as_numpy_iterator())
    epoch = {key: np.concatenate([batch[key] for batch in batches]) for key in batches[0]}
    np.testing.assert_array_equal(np.sort(epoch["label"]), np.arange(ROWS), name)
    if not np.allclose(epoch["before"], prepared[epoch["label"]], atol=1e-3):
        raise AssertionError(f"{name} prepared the pictures differently")
    if np.mean((epoch["x"] != epoch["before"]).any(axis=(1, 2, 3))) < 0.5:
        raise AssertionError(f"{name} did not augment")
