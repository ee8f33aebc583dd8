import pytest

from shardline import ConfigError
from shardline.stages.base.progress import watching
from tests.projects import jsonl, ran

LOOP = """
    import tempfile

    def count(session):
        labels = lambda split: [y for b in session.feed(split).epoch(0) for y in b["y"].tolist()]
        train, validation = labels("train"), labels("validation")
        session.report({"ones": train.count(1), "rows": len(train), "checked": len(validation)})
        return tempfile.NamedTemporaryFile(delete=False).name
"""


@pytest.fixture
def project(project):
    rows = jsonl({"x": float(n), "y": y} for n, y in enumerate([0] * 12 + [1] * 4 + [2] * 8))
    project.write(
        {"loop.py": LOOP, "train.jsonl": rows, "validation.jsonl": jsonl([{"x": 0.5, "y": 5}])}
    )
    return project.configure(
        source={"splits": {split: f"{split}.jsonl" for split in ("train", "validation")}},
        feed={"batch_size": 4, "mix": {"by": "y", "weights": {0: 1, 1: 3, 2: 0}}},
        train={"function": "loop:count", "epochs": 2},
    )


def test_training_is_mixed_and_says_how_often_parts_repeat_and_validation_is_not(project):
    told = []
    with watching(told.append):
        report = project.materialize(train=True)
    assert report.train.metrics == {"ones": 12, "rows": 16, "checked": 1}
    note = "In 8 steps, the mix by y goes through 1 (6.00 times), 0 (0.67 times)"
    assert note in [progress.note for progress in told]


def test_other_weights_train_again_and_rebuild_no_data(project):
    project.materialize(train=True)
    report = project.materialize({"feed.mix.weights": {0: 1, 1: 1, 2: 0}}, train=True)
    assert ran(report).keys() <= {"train"}
    assert report.train.metrics["ones"] == 8


@pytest.mark.parametrize(
    ("overrides", "message"),
    [
        ({"feed.mix.weights": "even"}, "feed.mix.weights: write `equal`, or"),
        ({"feed.mix.weights.1": -1}, "the weight of 1 is -1"),
        ({"feed.mix.weights": {0: 0}}, "a weight above 0"),
        ({"feed.mix.weights.3": 1}, "names 3, which no row has"),
        ({"feed.mix.by": "z"}, "mix.by names 'z'"),
        ({"feed.batch_size": 20}, "fewer rows than one batch of 20"),
        ({"feed.format": "tfrecord"}, "mix needs format: arrow"),
    ],
)
def test_a_mix_that_cannot_work_is_refused(project, overrides, message):
    with pytest.raises(ConfigError, match=message):
        project.materialize(overrides, train=True)


@pytest.mark.slow
def test_a_keras_model_gets_batches_mixed_by_a_column_that_it_does_not_take(project):
    model = """
        import keras

        def build():
            x = keras.Input((), name="x")
            model = keras.Model(x, keras.layers.Dense(1)(keras.layers.Reshape((1,))(x)))
            model.compile("sgd", "mae", metrics=[mean_label])
            return model

        def mean_label(labels, _):
            return keras.ops.cast(labels, "float32")
    """
    stages = [{"name": "m", "map": "steps:f"}]
    project.write({"model.py": model, "steps.py": "def f(b): return {'z': b['y']}"})
    project.configure(stages=stages, train={"model": "model:build", "label": "z", "epochs": 2})
    history = project.materialize(train=True).train.history
    assert [(e["mean_label"], e["validation_mean_label"]) for e in history] == [(0.75, 5)] * 2
