"""Train a text classifier with Horovod from Shardline's TFRecord shards, without Shardline.

    mpirun -np 2 python horovod_train.py TRAIN_MANIFEST VALIDATION_MANIFEST --classes 77

The rows hold `input_ids`, a list of token ids in which 0 is padding, and an integer `label`.
"""

import argparse
import hashlib
import json
import random
import sys
from pathlib import Path

import horovod.tensorflow as hvd
import tensorflow as tf
from horovod.tensorflow.keras import DistributedOptimizer

FEATURES = {
    "input_ids": tf.io.RaggedFeature(tf.int64),
    "label": tf.io.FixedLenFeature([], tf.int64),
}
SHUFFLE_BUFFER = 10_000


def read_manifest(path):
    """The (path, rows) of each TFRecord file. A cut file would read as a shorter one: refuse it."""
    store = path.absolute().parent.parent
    files = []
    for shard in json.loads(path.read_bytes())["tfrecords"]:
        file = store / shard["blob"]["path"]
        if not file.exists() or file.stat().st_size != shard["blob"]["size"]:
            sys.exit(f"{file} is missing or cut short. Run the pipeline again to rebuild it.")
        files.append((str(file), shard["rows"]))
    if not files:
        sys.exit(f"{path} lists no TFRecord files. Add `export: [tfrecord]` to the config.")
    return files


def own_records(files, share, epoch):
    """This rank's `share` of the rows. All ranks lay the files end to end in the same order."""
    chance = random.Random(epoch)
    files = chance.sample(files, len(files))
    skip = chance.randrange(sum(rows for _, rows in files)) + hvd.rank() * share
    paths, spans = [], []
    for path, rows in files * 2:  # a share may run past the last file, and on into the first
        take = min(rows - skip, share)
        if take > 0:
            paths.append(path)
            spans.append((skip, take))
            share -= take
        skip = max(skip - rows, 0)
    return tf.data.Dataset.from_tensor_slices((paths, tf.constant(spans, tf.int64))).interleave(
        lambda path, span: tf.data.TFRecordDataset(path).skip(span[0]).take(span[1]),
        cycle_length=16,
        num_parallel_calls=tf.data.AUTOTUNE,
    )


def batches(records, size):
    def parse(batch):
        rows = tf.io.parse_example(batch, FEATURES)
        return rows["input_ids"].to_tensor(), rows["label"]

    return records.batch(size).map(parse, tf.data.AUTOTUNE).prefetch(tf.data.AUTOTUNE)


def build_model(vocab_size, classes):
    model = tf.keras.Sequential(
        [
            tf.keras.layers.Embedding(vocab_size, 64, mask_zero=True),
            tf.keras.layers.GlobalAveragePooling1D(),
            tf.keras.layers.Dense(classes),
        ]
    )
    model.compile(
        DistributedOptimizer(tf.keras.optimizers.legacy.Adam(0.01), sparse_as_dense=True),
        tf.keras.losses.SparseCategoricalCrossentropy(from_logits=True),
        metrics=["accuracy"],
    )
    return model


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("train", type=Path)
    parser.add_argument("validation", type=Path)
    parser.add_argument("--classes", type=int, required=True)
    parser.add_argument("--vocab-size", type=int, default=30_522)
    parser.add_argument("--batch-size", type=int, default=128, help="over all ranks")
    parser.add_argument("--epochs", type=int, default=6)
    options = parser.parse_args()

    hvd.init()
    if gpus := tf.config.list_physical_devices("GPU"):
        tf.config.set_visible_devices(gpus[hvd.local_rank()], "GPU")
    train, validation = read_manifest(options.train), read_manifest(options.validation)
    steps = sum(rows for _, rows in train) // options.batch_size
    per_rank, uneven = divmod(options.batch_size, hvd.size())
    if uneven or not steps:
        parser.error(f"--batch-size must be a multiple of {hvd.size()}, and at most the rows.")

    model = build_model(options.vocab_size, options.classes)
    model.set_weights(hvd.broadcast_object(model.get_weights()))
    for epoch in range(options.epochs):
        records = own_records(train, steps * per_rank, epoch).shuffle(SHUFFLE_BUFFER, seed=epoch)
        model.fit(batches(records, per_rank), initial_epoch=epoch, epochs=epoch + 1, verbose=0)

    digest = hashlib.sha256(b"".join(each.tobytes() for each in model.get_weights())).hexdigest()
    print(f"rank {hvd.rank()}: {int(model.optimizer.iterations)} steps, weights {digest[:16]}")
    if len(set(hvd.allgather_object(digest))) > 1:
        sys.exit("The ranks ended with different weights.")
    if hvd.rank() == 0:
        records = tf.data.TFRecordDataset([path for path, _ in validation])
        _, accuracy = model.evaluate(batches(records, options.batch_size), verbose=0)
        print(f"validation accuracy {accuracy:.1%}")


if __name__ == "__main__":
    main()
