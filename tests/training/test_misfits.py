"""A model that does not fit its data gets a short error."""

import pytest

from shardline import StageError

pytestmark = pytest.mark.slow

MODELS = """
    import keras

    def build(shape=(3,), dtype="float32", ids=0, outputs=2, loss="sparse_categorical_crossentropy",
              metrics=(), reshape=None):
        x = y = keras.Input(shape, dtype=dtype, name="x")
        if ids:
            y = keras.ops.mean(keras.layers.Embedding(ids, 2)(x), 1)
        if reshape:
            y = keras.layers.Reshape(reshape)(y)
        model = keras.Model(x, keras.layers.Dense(outputs, "softmax")(y))
        model.compile("sgd", loss, metrics=list(metrics))
        return model

    class Own(keras.Model):
        def call(self, x):
            raise ValueError("my own words")

    def own():
        model = Own()
        model.compile("sgd", "mse")
        return model
"""


@pytest.fixture
def project(project):
    """Only a late row has the id 9 and the label 2. Only validation has the `rare` label 5."""
    row = {"x": [0, 1, 2], "text": "a", "label": 0, "late": 0, "rare": 0, "pair": [0.5, 0.5]}
    rows = [row] * 15 + [row | {"x": [0, 1, 9], "late": 2}]
    project.data(rows, [row | {"rare": 5}]).write({"models.py": MODELS})
    return project.configure(
        source={"splits": {"train": "in/000.jsonl", "validation": "in/001.jsonl"}},
        feed={"batch_size": 4, "shuffle": False},
        train={"model": "models:build", "epochs": 1},
    )


def error_of(project, train, **overrides):
    with pytest.raises(StageError) as raised:
        project.materialize({f"train.{key}": v for key, v in train.items()} | overrides, train=True)
    return str(raised.value)


@pytest.mark.parametrize(
    ("train", "words"),
    [
        ({"args.shape": [5]}, "takes float32 rows of shape (5,), and the column 'x' holds int"),
        ({"args.shape": [1], "inputs": ["text"]}, "the column 'text' holds string rows"),
        ({"args.shape": [None], "args.reshape": [4]}, "cannot take the batch, which holds 'x'"),
        ({"inputs": ["pair", "late"]}, "takes x, and train.inputs lists late, pair"),
        ({"args.ids": 5}, "ids from 0 to 4, and the column 'x' holds 9"),
        ({"label": "late"}, "labels from 0 to 1, and the column 'late' holds 2"),
        ({"label": "rare"}, "in the split validation, the model's output is for labels from 0"),
        ({"args.loss": "categorical_crossentropy"}, "(2,), and the label 'label' holds int"),
        ({"args.loss": "mse", "args.outputs": 3, "label": "pair"}, "gives float32 rows of shape"),
    ],
)
def test_the_error_says_what_does_not_fit(project, train, words):
    message = error_of(project, train)
    assert words in message
    assert "\n" not in message
    assert len(message) < 700


def test_an_input_that_cuts_off_fractions_is_a_warning(project):
    train = {"args.shape": [2], "args.dtype": "int32", "args.ids": 5, "inputs": ["pair"]}
    report = project.materialize({f"train.{key}": v for key, v in train.items()}, train=True)
    [warning] = report.warnings
    assert "cuts off the fractions of the column 'pair'" in warning


def test_an_error_of_the_models_own_keeps_its_traceback(project):
    message = error_of(project, {"model": "models:own", "inputs": ["x"]})
    assert 'models.py", line' in message
    assert "my own words" in message


def test_the_one_worker_that_has_the_bad_row_is_heard(project, ray_address):
    message = error_of(project, {"label": "late", "workers": 2}, cluster=ray_address)
    assert "the column 'late' holds 2" in message
    assert "\n" not in message
