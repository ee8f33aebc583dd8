import keras
import numpy as np
import pytest

from shardline import ConfigError, StageError

MODEL = """
    import keras

    def linear(name="x"):
        x = keras.Input((2,), name=name)
        model = keras.Model(x, keras.layers.Dense(2)(x))
        loss = keras.losses.SparseCategoricalCrossentropy(from_logits=True)
        model.compile(keras.optimizers.Adam(0.05), loss, metrics=["accuracy"])
        return model
"""


def points(count, seed):
    xs = np.random.default_rng(seed).normal(size=(count, 2))
    return [{"x": x, "id": i, "label": int(x[0] > x[1])} for i, x in enumerate(xs.tolist())]


@pytest.fixture
def project(project):
    # 33 validation rows leave the second of two workers nothing in the last batch.
    project.data(points(200, 0), points(33, 1)).write({"models.py": MODEL})
    return project.configure(
        source={"splits": {"train": "in/000.jsonl", "validation": "in/001.jsonl"}},
        feed={"batch_size": 16},
        train={"model": "models:linear", "epochs": 2},
    )


def train(project, overrides=None):
    return project.materialize(overrides, train=True).train


def test_two_workers_train_the_model_that_one_does(project, ray_address):
    one = train(project, {"store": "alone"})
    two = train(project, {"cluster": ray_address, "train.workers": 2})
    assert [worker["device"] for worker in two.workers] == ["CPU", "CPU"]
    assert two.workers[0]["weights"] == two.workers[1]["weights"]
    models = [keras.saving.load_model(report.model) for report in (one, two)]
    for ours, theirs in zip(*(model.get_weights() for model in models), strict=True):
        np.testing.assert_allclose(ours, theirs, atol=1e-5)

    rows = project.open("validation").to_arrow()
    x, y = np.array(rows["x"].to_pylist()), rows["label"].to_numpy()
    expected = models[1].evaluate(x, y, batch_size=33, return_dict=True, verbose=0)
    assert expected["accuracy"] > 0.8
    for name, value in expected.items():
        assert two.metrics[f"validation_{name}"] == pytest.approx(value, rel=1e-5)


def test_training_reruns_for_its_settings_and_not_for_its_workers(project):
    assert train(project).status == "ran"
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
        ({"train.learning_rate": 1e38}, StageError, "the loss is (nan|inf) in epoch"),
    ],
)
def test_a_run_that_cannot_learn_says_why(project, overrides, error, message):
    with pytest.raises(error, match=message):
        train(project, overrides)
