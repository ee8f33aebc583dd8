import keras
import numpy as np
import pytest

import shardline
from shardline import ConfigError
from shardline.pipeline import Report
from tests.projects import Project, jsonl
from tests.training.test_training import points, prepared

SPLITS = {"train": "in/000.jsonl", "validation": "in/001.jsonl", "test": "test.jsonl"}


def with_test_split(project, rows):
    project.write({"test.jsonl": jsonl(rows)})
    return project.configure(source={"splits": SPLITS})


def as_keras_scores(model, rows):
    x, y = (np.array([row[name] for row in rows]) for name in ("x", "label"))
    return keras.saving.load_model(model).evaluate(x, y, return_dict=True, verbose=0)


@pytest.fixture(scope="module")
def trained(tmp_path_factory):
    """Trained before it has a test split."""
    project = prepared(Project(tmp_path_factory.mktemp("scored") / "project"))
    project.configure(train={"model": "models:noisy", "epochs": 2})
    assert project.materialize(train=True).train.evaluations == []
    return project


def test_a_new_or_changed_split_is_scored_once_and_retrains_nothing(trained, ray_address):
    for rows, cluster in ((points(37, 2), "inline"), (points(5, 3), ray_address)):
        plan = with_test_split(trained, rows).plan().train
        assert (plan.status, [each.status for each in plan.evaluations]) == ("cached", ["stale"])
        report = trained.materialize({"cluster": cluster}, train=True)
        assert (report.train.status, report.train.evaluations[0].status) == ("cached", "ran")
        for name, value in as_keras_scores(report.train.model, rows).items():
            assert report.train.metrics[f"test_{name}"] == pytest.approx(value, rel=1e-5)
        assert Report.from_json(report.to_json()) == report

    again = trained.materialize(train=True)
    assert again.is_cached
    assert again.train.metrics == report.train.metrics
    assert shardline.log(trained.config)[0].metrics == report.train.metrics
    assert "test_accuracy" in trained.cli("plan", trained.config).stdout


@pytest.mark.parametrize(
    ("rows", "cause"),
    [
        ([{"x": [1.5, 2.5], "id": 0, "label": label}], cause)
        for label, cause in [(None, "label"), (-1, "is for labels from 0 to 1")]
    ],
)
def test_a_split_that_cannot_be_scored_gives_a_warning(trained, rows, cause):
    report = with_test_split(trained, rows).materialize(train=True)
    [warning] = report.warnings
    assert "the split test was not scored" in warning
    assert cause in warning.partition("The cause")[2]
    assert "test_loss" not in report.train.metrics
    assert trained.plan().is_cached


def test_evaluate_names_the_splits_to_score(trained):
    with_test_split(trained, points(3, 4))
    plan = trained.plan({"train.evaluate": []}).train
    assert (plan.status, plan.evaluations) == ("cached", [])
    with pytest.raises(ConfigError, match="a split named 'tset'"):
        trained.plan({"train.evaluate": ["tset"]})


def test_averaged_weights_are_the_ones_that_are_scored(project):
    report = prepared(project).materialize({"train.model": "models:averaged"}, train=True).train
    expected = as_keras_scores(report.model, points(33, 1))["loss"]
    assert report.metrics["validation_loss"] == pytest.approx(expected, rel=1e-5)
