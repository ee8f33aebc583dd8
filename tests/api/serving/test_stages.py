import pytest

import shardline
from shardline import ConfigError, DataError, StageError, StaleError
from tests.projects import jsonl, ran

ROWS = [{"id": n, "x": n * 7 % 10, "kind": "ab"[n % 2]} for n in range(20)]
STEPS = """
    import random

    def double(batch):
        return {"x": [2 * x for x in batch["x"]]}

    def inverse(row):
        return {"y": 1 / row["x"]}

    def noise(batch):
        return {"x": [x + random.random() for x in batch["x"]]}

    def jitter(batch, rng):
        return {"x": batch["x"] + rng.random()}

    def twice(row):
        return [row, row]

    IDS = {}

    def number(batch):
        return {"id": [IDS.setdefault(x, len(IDS)) for x in batch["x"]]}

    def by_size(batch):
        order = sorted(range(len(batch["x"])), key=batch["x"].__getitem__)
        return {name: [values[i] for i in order] for name, values in batch.items()}

    def centre(batch):
        return {"x": batch["x"] - batch["x"].mean()}

    def padded(batch):
        return {"ones": [[1] * x + [0] * (max(batch["x"]) - x) for x in batch["x"]]}

    def filled(batch):
        import pandas

        return {"y": pandas.Series([x or None for x in batch["x"]]).fillna(0) + 1}

    def small(row):
        return [row] if row["x"] < 100 else []

    def total(batch):
        return {"y": [x + spent for x, spent in zip(batch["x"], batch["spent"])]}

    def labelled(batch):
        return {"label": [int(kind == "a") for kind in batch["kind"]], **double(batch)}

    def encode(batch, ids):
        return {"label": [ids["names"].index(kind) for kind in batch["kind"]]}

    def flip(batch, ids):
        return {"label": [1 - label for label in encode(batch, ids)["label"]]}

    def leaking(batch):
        return {**labelled(batch), "size": [len(kind * (kind == "a")) for kind in batch["kind"]]}
"""


@pytest.fixture
def project(project):
    return project.write({"steps.py": STEPS}).data(ROWS)


def step(function, **options):
    return {"name": function, "map": f"steps:{function}", **options}


@pytest.mark.slow
def test_stages_that_pick_rows_are_passed_over_and_each_row_comes_back(project, serve):
    stages = [
        step("double", batch_size=2),
        {"name": "positive", "where": "x > 0"},
        {"name": "unique", "dedup": {"key": ["x"]}},
        {"name": "sound", "check": {"rules": {"low": "x < 99"}}},
        {"name": "cut", "holdout": {"where": "id > 6"}},
        step("inverse", batched=False, reads=["x"], remove_columns=["kind"]),
    ]
    served = serve(project.configure(stages=stages))
    assert served.passed_over == ["positive", "unique", "sound", "cut"]
    made = served.transform({"x": [50, -1, -1, 2, 4]})
    assert made == {"x": [100, -2, -2, 4, 8], "y": [0.01, -0.5, -0.5, 0.25, 0.125]}
    with pytest.raises(StageError, match=r"(?s)Stage inverse.*ZeroDivisionError"):
        served.transform({"x": [0]})


@pytest.mark.parametrize("option", [{"serve": False}, {"splits": ["train"]}])
def test_an_augmentation_can_be_left_to_training(project, serve, option):
    served = serve(project.configure(stages=[step("double"), step("noise", **option)]))
    assert served.transform({"x": [1]}) == {"x": [2]}


def test_a_stage_whose_integers_become_floats_beside_a_null_is_served(project, serve):
    served = serve(project.configure(stages=[step("filled")]))
    assert served.transform({"x": [3]})["y"] == [4.0]


def test_serve_false_reruns_nothing(project):
    before = project.configure(stages=[step("noise")]).materialize()
    after = project.materialize({"stages.noise.serve": False})
    assert ran(after) == {}
    assert [s.manifest for s in after.stages] == [s.manifest for s in before.stages]


@pytest.mark.parametrize(
    ("stage", "why"),
    [
        (step("noise"), "different results each time"),
        (step("jitter", batch_format="numpy"), "different results each time"),
        (step("twice", batched=False), "made 40 train rows from 20"),
        (step("number"), "rows that it saw before"),
        (step("by_size"), "reorders rows"),
        (step("centre", batch_format="numpy"), "depends on the other rows in its batch"),
        ({"name": "sums", "group": {"by": ["kind"]}}, "each of its rows from many"),
    ],
)
def test_a_stage_that_cannot_be_served_is_refused_by_name(project, serve, tmp_path, stage, why):
    with pytest.raises(ConfigError, match=f"Stage {stage['name']} cannot be served: .*{why}"):
        serve(project.configure(stages=[stage]))
    assert [path.name for path in tmp_path.iterdir()] == ["project"]


def test_a_stage_may_pad_its_own_batches(project, serve):
    served = serve(project.configure(stages=[step("padded", batch_size=3)]))
    assert served.transform({"x": [1, 2]})["ones"] == [[1, 0], [1, 1]]


def test_a_row_that_only_a_caller_has_is_never_dropped_silently(project, serve):
    served = serve(project.configure(stages=[step("small", batched=False)]))
    with pytest.raises(DataError, match=r"Stage small: it dropped or added rows \(2 became 1\)"):
        served.transform({"x": [1, 100]})


def test_callers_give_the_columns_of_a_join_that_is_passed_over(project, serve):
    sums = {"by": ["kind"], "aggregate": {"spent": "sum(x)::bigint"}}
    stages = [
        {"name": "sums", "group": sums},
        step("double", **{"from": "source"}),
        {"name": "rich", "join": {"with": "sums", "on": ["kind"]}},
        step("total"),
    ]
    with pytest.raises(ConfigError, match="Stage rich cannot be served: it takes columns from"):
        serve(project.configure(stages=stages))
    stages[2]["serve"] = False
    served = serve(project.configure(stages=stages))
    assert served.inputs.names == ["x", "spent"]
    assert served.transform({"x": [1], "spent": [5]})["y"] == [7]


def test_a_concat_is_served_if_its_inputs_are_treated_alike(project, serve):
    project.write({"more.jsonl": jsonl(ROWS)})
    sources = {"one": project.settings["source"], "two": {"splits": {"train": "more.jsonl"}}}
    both = {"name": "both", "concat": ["one", "two"], "label": "origin"}
    project.configure(source=None, sources=sources, stages=[both, step("double")])
    assert serve(project).transform({"x": [1]}) == {"x": [2]}
    project.configure(stages=[step("double"), both | {"concat": ["double", "two"]}])
    with pytest.raises(ConfigError, match="Stage both cannot be served: its inputs go through"):
        serve(project)


def test_a_column_is_spared_only_if_nothing_but_the_label_comes_of_it(project, serve):
    project.write({"one.jsonl": jsonl(ROWS[:1])})
    project.configure(source={"splits": {"train": "in/*.jsonl", "validation": "one.jsonl"}})
    served = serve(project.configure(stages=[step("labelled")]))
    assert served.transform({"x": [1, 2], "id": [8, 9]}) == {"id": [8, 9], "x": [2, 4]}
    assert serve(project.configure(stages=[step("leaking")])).inputs.names == ["x", "kind"]


@pytest.mark.parametrize(("function", "classes"), [("encode", ["a", "b"]), ("flip", None)])
def test_a_skipped_stage_gives_class_names_only_if_its_ids_stand_for_them(
    project, serve, function, classes
):
    ids = {"name": "ids", "fit": "shardline.transforms.text:LabelIds", "args": {"column": "kind"}}
    stages = [ids, step(function, uses=["ids"], serve=False), step("double")]
    assert serve(project.configure(stages=stages)).classes == classes


def test_a_config_with_no_model_transforms_and_pads_but_cannot_predict(project, serve):
    project.data([{"ids": [1, 2]}, {"ids": [3]}]).configure(feed={"pad_value": 9})
    served = serve(project)
    assert served.batch({"ids": [[1], [1, 2, 3]]})["ids"].tolist() == [[1, 9, 9], [1, 2, 3]]
    with pytest.raises(ConfigError, match="has no model"):
        served.predict({"ids": [[1]]})


def test_edited_code_is_not_bundled_with_old_results(project, tmp_path):
    project.configure(stages=[step("double")]).materialize()
    project.edit("steps.py", "2 * x", "3 * x")
    with pytest.raises(StaleError, match=r"double changed\. Run `shardline preprocess"):
        shardline.bundle(project.config, tmp_path / "served")
