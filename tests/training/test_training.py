import json
import re
import shutil
import sys

import keras
import numpy as np
import pytest
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

from shardline import ConfigError, StageError
from shardline.cli import app
from shardline.pipeline import watching
from tests.projects import Project

MODEL = """
    import json, os, socket, time
    from pathlib import Path
    import keras, psutil

    def compiled(inputs, features):
        model = keras.Model(inputs, keras.layers.Dense(2)(features))
        loss = keras.losses.SparseCategoricalCrossentropy(from_logits=True)
        model.compile(keras.optimizers.Adam(0.05), loss, metrics=["accuracy"])
        return model

    def linear(name="x"):
        x = keras.Input((2,), name=name)
        return compiled(x, x)

    def listening():
        # Notes the device, or else the address, that this worker's TensorFlow server is bound to.
        config = json.loads(os.environ["TF_CONFIG"])
        rank = config["task"]["index"]
        port = int(config["cluster"]["worker"][rank].rpartition(":")[2])
        bound = set()
        for server in psutil.Process().net_connections("tcp"):
            if server.status == psutil.CONN_LISTEN and server.laddr.port == port:
                with socket.fromfd(server.fd, server.family, server.type) as sock:
                    device = sock.getsockopt(socket.SOL_SOCKET, socket.SO_BINDTODEVICE, 16)
                bound.add(device.rstrip(bytes(1)).decode() or server.laddr.ip)
        Path(f"bound{rank}").write_text(" ".join(sorted(bound)))
        return linear()

    def noisy():
        x = keras.Input((2,), name="x")
        return compiled(x, keras.layers.Dropout(0.25)(keras.layers.BatchNormalization()(x)))

    def sequential(**optimizer):
        model = keras.Sequential([keras.Input((2,), name="x"), keras.layers.Dense(1)])
        model.compile(keras.optimizers.Adam(0.05, **optimizer), "mse")
        return model

    def averaged():
        return sequential(use_ema=True)

    def two_optimizers():
        model = linear()
        model.other = keras.optimizers.Adam()
        return model

    def two_outputs():
        x = keras.Input((2,), name="x")
        model = keras.Model(x, [keras.layers.Dense(1)(x), keras.layers.Dense(1)(x)])
        model.compile("adam", "mse")
        return model

    def two_inputs():
        x, id_ = keras.Input((2,), name="x"), keras.Input((), name="id")
        return compiled([id_, x], keras.layers.Concatenate()([x, id_[:, None] * 0]))

    def jitter(batch, rng, die_once=None):
        if die_once and not os.path.exists(die_once):
            checkpoints = Path(".shardline").glob("checkpoints/*/*.json")
            if max((int(path.stem) for path in checkpoints), default=0) >= 14:
                os.mkdir(die_once)
                os._exit(1)
        assert "id" in batch  # a hook also sees the columns that the model does not take
        return {**batch, "x": batch["x"] + rng.normal(0, 0.1, batch["x"].shape)}

    def slow(batch, rng):
        time.sleep(0.5)
        return batch

    def invert(batch, seed):
        return {**batch, "x": -batch["x"]}
"""


def points(count, seed):
    xs = np.random.default_rng(seed).normal(size=(count, 2))
    return [{"x": x, "id": i, "label": int(x[0] > x[1])} for i, x in enumerate(xs.tolist())]


def prepared(project):
    # 33 validation rows leave the second of two workers nothing in the last batch.
    project.data(points(200, 0), points(33, 1)).write({"models.py": MODEL})
    return project.configure(
        source={"splits": {"train": "in/000.jsonl", "validation": "in/001.jsonl"}},
        feed={"batch_size": 16},
        train={"model": "models:linear", "epochs": 2},
    )


def train(project, overrides=None):
    return project.materialize(overrides, train=True).train


@pytest.fixture
def project(project):
    return prepared(project)


@pytest.fixture(scope="module")
def elsewhere(tmp_path_factory):
    """A project like `project`, for the runs that several tests compare theirs with."""
    return prepared(Project(tmp_path_factory.mktemp("elsewhere")))


@pytest.fixture(scope="module")
def usual(elsewhere):
    return train(elsewhere)


@pytest.fixture(scope="module")
def one_epoch(elsewhere):
    return train(elsewhere, {"train.epochs": 1, "store": "short"})


def test_two_workers_on_loopback_train_the_model_that_one_does(project, ray_address, usual):
    is_confined = sys.platform == "linux"
    model = "models:listening" if is_confined else "models:linear"
    two = train(project, {"cluster": ray_address, "train.workers": 2, "train.model": model})
    if is_confined:
        assert [(project.root / f"bound{rank}").read_text() for rank in (0, 1)] == ["lo", "lo"]
    assert [worker["device"] for worker in two.workers] == ["CPU", "CPU"]
    assert two.workers[0]["weights"] == two.workers[1]["weights"]
    models = [keras.saving.load_model(report.model) for report in (usual, two)]
    for ours, theirs in zip(*(model.get_weights() for model in models), strict=True):
        np.testing.assert_allclose(ours, theirs, atol=1e-5)

    rows = project.open("validation").to_arrow()
    x, y = np.array(rows["x"].to_pylist()), rows["label"].to_numpy()
    expected = models[1].evaluate(x, y, batch_size=33, return_dict=True, verbose=0)
    assert expected["accuracy"] > 0.8
    for name, value in expected.items():
        assert two.metrics[f"validation_{name}"] == pytest.approx(value, rel=1e-5)


def test_training_reruns_for_its_settings_and_not_for_its_workers(project, elsewhere, usual):
    assert usual.status == "ran"
    shutil.copytree(elsewhere.store, project.store)
    assert train(project, {"train.workers": 2}).status == "cached"
    report = project.materialize({"train.learning_rate": 0.5}, train=True)
    assert {stage.status for stage in report.stages} == {"cached"}
    assert report.train.reasons == ["learning_rate null → 0.5"]
    assert float(keras.saving.load_model(report.train.model).optimizer.learning_rate) == 0.5


@pytest.mark.parametrize(
    ("overrides", "error", "message"),
    [
        ({"train.label": "y"}, ConfigError, "the columns are: x, id, label"),
        ({"train.args.name": "z"}, ConfigError, "train.inputs"),
        ({"feed.batch_size": 500}, ConfigError, "200 rows, fewer than one batch"),
        ({"train.model": "models:two_outputs"}, ConfigError, "several outputs"),
        ({"train.model": "models:two_optimizers"}, ConfigError, "a second optimizer"),
        ({"train.learning_rate": 1e38}, StageError, "the loss is (nan|inf) in epoch"),
    ],
)
def test_a_run_that_cannot_learn_says_why(project, overrides, error, message):
    with pytest.raises(error, match=message):
        train(project, overrides)


def test_a_plan_finds_a_wrong_label_once_the_rows_are_built(elsewhere, usual):
    with pytest.raises(ConfigError, match=r"train\.label names 'y'"):
        elsewhere.plan({"train.label": "y"})


def weights(report):
    model = keras.saving.load_model(report.model, compile=False)
    return np.concatenate([weight.ravel() for weight in model.get_weights()])


def notes_of(project, overrides):
    notes = []
    with watching(lambda progress: notes.append(progress.note)):
        report = train(project, overrides)
    return report, "\n".join(filter(None, notes))


NOISY = {"train.model": "models:noisy", "feed.augment": "models:jitter"}


def test_a_killed_worker_changes_nothing(project, ray_address, tmp_path):
    """One worker dies in the middle of epoch 2, and the run goes on from a checkpoint in it."""
    marker = tmp_path / "died"
    dying = {"function": "models:jitter", "args": {"die_once": str(marker)}}
    both = NOISY | {"cluster": ray_address, "train.workers": 2, "feed.prefetch": 0}
    both |= {"train.checkpoint_every": 2, "feed.augment": dying}
    disturbed, notes = notes_of(project, both)
    assert marker.exists()
    assert re.search(r"A worker was lost.*\n.*\nResuming after 1 epochs and [1-9]", notes)
    undisturbed = train(project, both | {"store": "other"})
    np.testing.assert_allclose(weights(disturbed), weights(undisturbed), atol=1e-6)
    for ours, theirs in zip(disturbed.history, undisturbed.history, strict=True):
        assert ours == pytest.approx(theirs, rel=1e-5)


@pytest.mark.parametrize(
    ("key", "short", "long", "precision"),
    [("train.epochs", 1, 3, "mixed_float16"), ("train.steps", 17, 30, "float32")],
)
def test_a_longer_run_continues_from_the_finished_one(project, key, short, long, precision):
    noisy = NOISY | {"train.precision": precision}
    train(project, noisy | {key: short})
    continued, notes = notes_of(project, noisy | {key: long})
    assert "Resuming after 1 epochs" in notes
    assert "Epoch 1" not in notes
    whole = train(project, noisy | {key: long, "store": "other"})
    np.testing.assert_array_equal(weights(continued), weights(whole))
    assert continued.history == whole.history
    [folder] = project.store.glob("tensorboard/test/*")
    losses = EventAccumulator(str(folder)).Reload().Scalars("loss")
    assert [event.step for event in losses] == [1, 2, 3]
    assert len(list(project.store.glob("blobs/*/*.ckpt"))) == 3  # the last two, and the first run's


def test_gc_keeps_the_checkpoints_of_kept_models_only(project, elsewhere, usual):
    shutil.copytree(elsewhere.store, project.store)
    train(project, {"train.learning_rate": 0.5})
    train(project)
    project.cli("gc", project.config, "--keep", "1")
    assert len(list(project.store.glob("blobs/*/*.ckpt"))) == 2
    assert "Resuming after 2 epochs" in notes_of(project, {"train.epochs": 3})[1]


def test_profile_names_a_slow_hook(project, capfd):
    arguments = [
        "--set",
        "feed.augment=models:slow",
        "--set",
        "feed.prefetch=0",
        "--steps=3",
        "--json",
    ]
    with pytest.raises(SystemExit, match="0"):  # in this process, which has loaded TensorFlow
        app(["profile", str(project.config), *arguments])
    found = json.loads(capfd.readouterr().out)
    assert list(found["milliseconds"]) == ["read", "gather", "collate", "augment", "model"]
    assert found["milliseconds"]["augment"] >= 500
    assert found["bottleneck"] == "augment"
    assert not list(project.store.glob("checkpoints/*"))


def test_an_interrupted_run_resumes_and_a_forced_one_does_not(project):
    def interrupt(progress):
        if progress.done == 15:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt), watching(interrupt):
        train(project)
    assert "Resuming after 1 epochs and 0 steps" in notes_of(project, None)[1]
    report = project.materialize(train=True, force=["train"]).train
    assert [speed["epoch"] for speed in report.workers[0]["epochs"]] == [1, 2]


def test_early_stopping_keeps_the_best_epoch(project, one_epoch):
    rule = {"monitor": "validation_loss", "mode": "max", "patience": 2}  # the first is the "best"
    stopped = train(project, {"train.epochs": 9, "train.early_stopping": rule})
    assert len(stopped.history) == 3
    assert stopped.metrics == stopped.history[0]
    np.testing.assert_array_equal(weights(stopped), weights(one_epoch))


def test_averaged_weights_are_the_ones_that_are_saved(project):
    plain, averaged = (
        train(project, {"train.model": f"models:{name}"}) for name in ("sequential", "averaged")
    )
    assert plain.history == averaged.history
    assert not np.allclose(weights(plain), weights(averaged))


def test_a_schedule_sets_the_rate_of_each_step(project, one_epoch):
    args = {"boundaries": [11], "values": [0.05, 0.0]}  # nothing is learnt after the first epoch
    scheduled = train(
        project, {"train.learning_rate": {"schedule": "PiecewiseConstantDecay", "args": args}}
    )
    np.testing.assert_allclose(weights(scheduled), weights(one_epoch))


@pytest.mark.parametrize("precision", ["mixed_bfloat16", "mixed_float16"])
def test_several_inputs_in_mixed_precision(project, precision):
    report = train(project, {"train.model": "models:two_inputs", "train.precision": precision})
    model = keras.saving.load_model(report.model, compile=False)
    assert model.layers[-1].dtype_policy.name == precision
    assert keras.mixed_precision.global_policy().name == "float32"
    assert report.metrics["validation_accuracy"] > 0.8


def test_training_from_tfrecord_follows_its_tensorflow_augmentation(project):
    project.map("def f(b): return {'x': __import__('numpy').float32(b['x'])}")
    project.configure(export=["tfrecord"])
    overrides = {"train.epochs": 4, "feed.format": "tfrecord", "feed.augment_tf": "models:invert"}
    report = train(project, overrides)
    # It learnt inverted inputs, and validation is not augmented.
    assert report.metrics["accuracy"] > 0.8
    assert report.metrics["validation_accuracy"] < 0.2
    project.edit("models.py", '-batch["x"]', '-2 * batch["x"]')
    assert project.plan(overrides).train.reasons == ["feed.augment_tf: models.py: invert changed"]


def test_metrics_and_waiting_reach_tensorboard(elsewhere, usual):
    [folder] = elsewhere.store.glob("tensorboard/test/*")
    events = EventAccumulator(str(folder)).Reload()
    losses = [event.value for event in events.Scalars("validation_loss")]
    assert losses == pytest.approx([epoch["validation_loss"] for epoch in usual.history])
    waits = [speed["input_wait"] for speed in usual.workers[0]["epochs"]]
    assert [event.value for event in events.Scalars("input_wait")] == pytest.approx(waits)
    assert all(0 < wait < 1 for wait in waits)
