import json
import re
import shutil
import subprocess
import sys
from importlib.metadata import packages_distributions, requires

import numpy as np
import pandas as pd
import pytest

import shardline
from shardline import ConfigError, DataError, StaleError
from shardline.project import init_project

pytestmark = pytest.mark.slow

INLINE = {"cluster": "inline", "export": []}
MODELS = """
    import keras
    import numpy as np

    @keras.saving.register_keras_serializable("mine")
    class Measure(keras.layers.Layer):
        def call(self, ids, mask):
            ids, mask = (keras.ops.cast(each, "float32") for each in (ids, mask))
            return SCALE * keras.ops.stack([keras.ops.sum(ids, 1), keras.ops.sum(mask, 1)], 1)

    def same(values):
        return values

    def measure():
        ids = keras.Input((None,), dtype="int64", name="ids")
        mask = keras.Input((None,), dtype="bool", name="ids_mask")
        sums = Measure()(ids, mask)
        zero = keras.layers.Dense(2, activation=same)(sums) * 0
        model = keras.Model({"ids": ids, "ids_mask": mask}, sums + zero)
        model.compile("sgd", "mse")
        return model

    def collate(batch):
        ids = np.array([[*row[:2], *[7] * (2 - len(row))] for row in batch["ids"]])
        return {"ids": ids, "ids_mask": ids != 7, "label": batch["label"] * 2}

    SCALE = 1
"""


@pytest.fixture(scope="module")
def quickstart(tmp_path_factory):
    """Its bundle, moved and with the project deleted; its validation rows; and their accuracy."""
    base = tmp_path_factory.mktemp("quickstart")
    init_project(base / "project")
    config = base / "project/configs/quickstart.yaml"
    shardline.materialize(config, INLINE)
    with pytest.raises(StaleError, match=r"Stage train.* never built. Run `shardline run"):
        shardline.bundle(config, base / "written", INLINE)
    report = shardline.materialize(config, INLINE, train=True)
    shardline.bundle(config, base / "written", INLINE).rename(base / "moved")
    rows = pd.read_csv(base / "project/data/reviews/validation.csv")
    rows["input_ids"] = shardline.open_dataset(config, "validation", overrides=INLINE)["input_ids"]
    shutil.rmtree(base / "project")
    return shardline.load_bundle(base / "moved"), rows, report.train.metrics["validation_accuracy"]


def test_raw_text_alone_gives_the_rows_and_the_accuracy_of_training(quickstart):
    served, rows, accuracy = quickstart
    texts = {"text": list(rows.text)}
    assert served.inputs.names == ["text"]
    assert served.transform(texts) == {"input_ids": list(rows.input_ids)}
    names = served.class_names(served.predict(texts))
    assert np.mean(rows.sentiment == names) == pytest.approx(accuracy)


def test_a_label_that_is_given_is_ignored(quickstart):
    served = quickstart[0]
    rows = {"text": ["good", None], "sentiment": ["unheard of", None]}
    assert served.transform(rows) == served.transform({"text": ["good", ""]})


def test_no_rows_and_empty_text_give_an_output_of_the_right_shape(quickstart):
    served = quickstart[0]
    assert served.predict({"text": []}).shape == (0, len(served.classes))
    assert served.class_names(served.predict({"text": []})) == []
    assert served.predict({"text": [""]}).shape == (1, len(served.classes))
    with pytest.raises(DataError, match="a score for each class"):
        served.class_names(np.zeros((3, 17)))


def test_the_wheel_and_the_requirements_are_enough_to_transform(quickstart):
    served, rows, _ = quickstart
    text = (served.folder / "requirements.txt").read_text()
    listed = re.findall(r"^([\w-]+)==", text, re.MULTILINE)
    assert {"tensorflow", "keras"} <= set(listed)
    assert not {"ray", "prefect", "datasets", "duckdb", "numba"} & set(listed)
    brought = [re.match(r"[\w-]+", line)[0] for line in requires("pydantic") if ";" not in line]
    allowed = {*listed, *brought} - {"tensorflow", "keras"}
    absent = [
        module
        for module, holders in packages_distributions().items()
        if not allowed & {re.sub("[_.]", "-", holder).lower() for holder in holders}
        and module not in (*sys.stdlib_module_names, "shardline")
    ]
    [wheel] = (served.folder / "wheels").iterdir()
    script = f"""
import sys
class Absent:
    def find_spec(name, *_):
        if name in {absent!r}:
            raise ModuleNotFoundError(name, name=name)
sys.meta_path.insert(0, Absent)
sys.path.insert(0, {str(wheel)!r})
import shardline
assert ".whl" in shardline.__file__
served = shardline.load_bundle({str(served.folder)!r})
print(served.batch({{"text": [{rows.text[0]!r}]}})["input_ids"].tolist())
"""
    done = subprocess.run([sys.executable, "-P", "-c", script], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    assert json.loads(done.stdout) == [rows.input_ids[0]]


def test_own_layers_see_the_feeds_padding_or_collate_and_stay_apart(project, serve):
    project.write({"models.py": MODELS})
    project.data([{"ids": [1] * (n % 3 + 1), "label": 0.5, "note": "x"} for n in range(8)])
    feed = {"batch_size": 2, "pad_value": {"ids": 10}, "pad_to_multiple": 4, "masks": True}
    project.configure(feed=feed, train={"model": "models:measure", "inputs": ["ids", "ids_mask"]})
    padded = serve(project, "padded", train=True)
    project.edit("models.py", "SCALE = 1", "SCALE = -1")
    project.configure(feed={"batch_size": 2, "collate": "models:collate"})
    collated = serve(project, "collated", train=True)
    shutil.rmtree(project.root)

    rows = {"ids": [[1], [1, 2], [1, 1, 1, 1, 1]]}
    assert collated.predict(rows).tolist() == [[-8, -1], [-3, -2], [-2, -2]]
    assert padded.predict(rows).tolist() == [[31, 1], [23, 2], [35, 5]]
    with pytest.raises(DataError, match="lack 'ids'"):
        padded.predict({"note": ["x"]})
    with pytest.raises(ConfigError, match="no class names"):
        padded.class_names(np.zeros((1, 2)))
