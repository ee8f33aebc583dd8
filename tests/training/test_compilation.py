"""What a builder asks of TensorFlow: deterministic ops, and XLA."""

import os
import re

import pytest
import tensorflow as tf
from tensorflow.python.framework.config import disable_op_determinism

from shardline.pipeline import watching
from shardline.training import strategy
from shardline.training.job import Place

pytestmark = pytest.mark.slow

MODEL = """
    import keras, tensorflow as tf
    from tensorflow.python.ops.control_flow_util import GraphOrParentsInXlaContext

    def in_xla(labels, predicted):
        return tf.ones_like(predicted) * GraphOrParentsInXlaContext(predicted.graph)

    def build(deterministic=False, **options):
        if deterministic:
            tf.config.experimental.enable_op_determinism()
        ids = keras.Input((None,), dtype="int64", name="ids")
        pooled = keras.layers.GlobalAveragePooling1D()(keras.layers.Embedding(8, 2)(ids))
        model = keras.Model(ids, keras.layers.Dense(1)(pooled))
        model.compile("sgd", "mse", metrics=[in_xla], **options)
        return model

    def shift(batch, seed):
        return {**batch, "ids": batch["ids"] + tf.random.stateless_uniform([], seed, 0, 2, "int64")}
"""


@pytest.fixture
def project(project):
    rows = [{"ids": [n % 7] * (1 + n // 12), "label": n % 2} for n in range(16)]
    project.data(rows).write({"models.py": MODEL})
    yield project.configure(
        source={"splits": {"train": "in/*.jsonl", "validation": "in/*.jsonl"}},
        export=["tfrecord"],
        feed={"batch_size": 4},
        train={"model": "models:build", "epochs": 1},
    )
    disable_op_determinism()


def train(project, overrides=None):
    return project.materialize(overrides, train=True).train


@pytest.mark.parametrize("format", ["arrow", "tfrecord"])
def test_a_builder_may_turn_on_op_determinism_and_gets_the_same_batches(project, format):
    feed = {"feed.format": format, "feed.augment_tf": "models:shift"}
    usual = train(project, feed)
    [worker] = train(project, feed | {"train.args.deterministic": True}).workers
    assert worker["weights"] == usual.workers[0]["weights"]
    assert all(0 < epoch["input_wait"] < 1 for epoch in worker["epochs"])


def test_xla_compiles_the_steps_of_a_model_that_asks_for_it(project):
    notes = []
    with watching(lambda progress: notes.append(progress.note)):
        metrics = train(project, {"train.args.jit_compile": True}).metrics
    assert (metrics["in_xla"], metrics["validation_in_xla"]) == (1, 1)
    assert any("each length of ids" in note for note in notes)
    shares = re.search(r"([\d.]+)% of the time waiting for input \(([\d.]+)% at", "".join(notes))
    assert float(shares[1]) >= float(shares[2]) > 0


def test_auto_means_no_xla_even_where_keras_sees_an_accelerator(project, monkeypatch):
    devices = [tf.config.PhysicalDevice("/physical_device:TPU:0", "TPU")]
    monkeypatch.setattr(tf.config, "list_physical_devices", lambda kind=None: devices * (not kind))
    metrics = train(project).metrics
    assert (metrics["in_xla"], metrics["validation_in_xla"]) == (0, 0)


@pytest.mark.parametrize(
    ("device", "host", "way", "interface"),
    [
        ("CPU", "127.0.0.1", "AUTO", None),
        ("GPU (any)", "127.0.0.1", "NCCL", "lo"),
        ("GPU (any)", "node", "NCCL", None),
    ],
)
def test_workers_on_gpus_choose_nccl(monkeypatch, device, host, way, interface):
    """Only the choice is tested, since NCCL itself needs two GPUs."""
    monkeypatch.setattr(os, "environ", {})
    monkeypatch.setattr(tf.distribute, "MultiWorkerMirroredStrategy", dict)
    chosen = strategy.join_peers(Place(0, (f"{host}:0", f"{host}:0")), device)
    assert chosen["communication_options"].implementation.name == way
    assert os.environ.get("NCCL_SOCKET_IFNAME") == interface
