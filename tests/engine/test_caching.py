"""What reruns after which change, on the quick start."""

import json
import shutil

import pytest

import shardline
from shardline import ConfigError, Dataset, StaleError
from tests.projects import Project, ran, reasons


@pytest.fixture(scope="module")
def built_once(tmp_path_factory):
    project = Project(tmp_path_factory.mktemp("quickstart")).init()
    project.config.write_text(
        (project.root / "configs/quickstart.yaml").read_text() + "cluster: inline"
    )
    project.materialize()
    return project


@pytest.fixture
def quickstart(project, built_once):
    shutil.copytree(built_once.root, project.root, dirs_exist_ok=True)
    return project


def test_a_second_run_does_nothing_and_writes_nothing(quickstart):
    def stamps():
        return {path: path.stat().st_mtime_ns for path in quickstart.store.rglob("*.*")}

    before = stamps()
    assert quickstart.materialize().is_cached
    assert stamps() == before


def test_an_argument_reruns_its_stage_and_nothing_before_it(quickstart):
    shorter = {"stages.tokenize.args.max_length": 4}
    planned, report = quickstart.plan(shorter), quickstart.materialize(shorter)
    assert ran(planned) == ran(report) == {"tokenize": 4, "tfrecord": 4}
    assert reasons(report, "tokenize") == ["max_length 32 → 4"]
    assert reasons(report, "tfrecord") == ["input changed: stage tokenize"]
    assert quickstart.materialize().is_cached  # the earlier version is still there


def test_a_new_file_costs_its_own_shard(quickstart):
    quickstart.write({"data/reviews/train/new.csv": "text,sentiment\nThe soup was great.,positive"})
    planned, report = quickstart.plan(), quickstart.materialize()
    assert reasons(planned, "source") == ["1 file added: data/reviews/train/new.csv"]
    assert set(ran(report).values()) == {1}
    assert reasons(report, "tokenize") == ["input changed: data/reviews/train/new.csv"]
    assert len(quickstart.open()) == 901


def test_force_reruns_one_stage(quickstart):
    assert ran(quickstart.materialize(force=["clean"])) == {"clean": 4}
    with pytest.raises(ConfigError, match="the stages are source, clean"):
        quickstart.materialize(force=["claen"])


def test_stale_data_is_never_opened(quickstart):
    quickstart.edit("tasks/transforms/text.py", "text.lower()", "text.upper()")
    with pytest.raises(StaleError, match=r"tasks/transforms/text\.py: clean changed"):
        quickstart.open()
    assert len(quickstart.open(stage="source")) == 900


def test_a_manifest_opens_one_version_without_the_project(quickstart, tmp_path):
    data = quickstart.open()
    moved = shutil.copytree(quickstart.store, tmp_path / "elsewhere")
    expected = data.to_arrow().to_pylist()
    shutil.rmtree(quickstart.root)
    again = Dataset.open(data.manifest_uri.replace(str(quickstart.store), str(moved)))
    assert again.to_arrow().to_pylist() == expected
    assert not any(str(tmp_path) in path.read_text() for path in moved.rglob("*.json"))


@pytest.mark.slow
def test_stock_tf_data_reads_the_export(quickstart):
    import tensorflow as tf

    data = quickstart.open("validation")
    spec = {
        "input_ids": tf.io.RaggedFeature(tf.int64),
        "label": tf.io.FixedLenFeature([], tf.int64),
    }
    records = next(iter(tf.data.TFRecordDataset(data.files("tfrecord")).batch(1000)))
    parsed = tf.io.parse_example(records, spec)
    assert parsed["input_ids"].to_list() == data.to_arrow()["input_ids"].to_pylist()
    assert parsed["label"].numpy().tolist() == data.to_arrow()["label"].to_pylist()
    assert set(data.features["features"]) == set(spec)
    assert quickstart.open(stage="tokenize").files("tfrecord") == quickstart.open().files(
        "tfrecord"
    )


def test_a_plan_writes_nothing(project):
    project.data([{"v": 1}])
    assert ran(project.plan()) == {"source": 1}
    assert not project.store.exists()


def test_a_column_has_one_type_across_files_and_splits(project):
    project.write({"a.csv": "zip\n10001\n", "b.csv": "zip\n10002\n"})
    project.configure(source={"splits": {"train": "a.csv", "validation": "b.csv"}})
    assert project.rows() == [{"zip": 10001}]
    project.write({"b.csv": "zip\n00501\n"})
    assert reasons(project.materialize(), "source") == ["column zip: int64 → string"]
    assert project.rows() == [{"zip": "10001"}]


def test_a_secret_argument_stays_out_of_the_store(project):
    project.data([{"v": 1}]).map("def f(b, api_key): return b", args={"api_key": "hunter2"})
    project.materialize()
    report = project.materialize({"stages.m.args.api_key": "hunter3"})
    assert reasons(report, "m") == ["api_key changed"]
    texts = [path.read_text() for path in project.store.rglob("*.json")]
    assert "hunter" not in json.dumps([report.to_json(), texts])


FORGETFUL_FIT = """
    class Fit:
        def partial(self, batch): return batch["v"]
        def merge(self, parts): return sum(parts, [])
        def finish(self, values): sorted(values)
"""


def test_a_finish_that_returns_nothing_is_named(project):
    project.data([{"v": 1}]).write({"steps.py": FORGETFUL_FIT})
    project.configure(stages=[{"name": "fit", "fit": "steps:Fit"}])
    with pytest.raises(shardline.StageError, match="in finish: it returned None"):
        project.materialize()


def test_other_cuts_are_not_blamed_on_the_files(project):
    project.data([{"v": 1}]).materialize()
    assert reasons(project.plan({"source.cuts": "content"}), "source") == ["cuts added"]
