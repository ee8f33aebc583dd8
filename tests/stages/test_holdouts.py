"""Each holdout gets its share, and what looks like a mistake is warned of."""

import json

import pytest

FIT = "class N:\n def partial(s, b): return 1\n def merge(s, p): return 1"


def holdout(name, **options):
    return {"name": name, "holdout": {"key": "id", "fraction": 0.1, **options}}


@pytest.fixture
def ids(project):
    return project.data([{"id": id_} for id_ in range(3000)]).write({"steps.py": FIT})


@pytest.mark.parametrize(
    ("later", "shares"),
    [
        ([holdout("b", into="test")], {"train": 0.81, "validation": 0.1, "test": 0.09}),
        ([holdout("b", into="test", of="validation", fraction=0.5)], {"test": 0.05}),
        ([holdout("b", into="dev"), holdout("c", into="test")], {"dev": 0.09, "test": 0.081}),
    ],
)
def test_holdouts_by_one_key_each_get_their_share(ids, later, shares):
    report = ids.configure(stages=[holdout("a"), *later]).materialize()
    assert {s: len(ids.open(s)) / 3000 for s in shares} == pytest.approx(shares, abs=0.02)
    assert report.warnings == []


def test_a_holdout_of_no_rows_keeps_their_columns(ids):
    ids.configure(stages=[{"name": "none", "where": "false"}, holdout("a")])
    assert ids.table().column_names == ["id"]


def test_an_emptied_split_is_warned_of_once_and_again_when_cached(ids):
    ids.configure(stages=[holdout("a", fraction=1e-9)], export=["tfrecord"])
    expected = ["a: the split validation is left with no rows. Check this stage's settings."]
    assert ids.materialize().warnings == ids.materialize().warnings == expected
    assert json.loads(ids.cli("plan", ids.config, "--json").stdout)["warnings"] == expected
    assert f"Warning from {expected[0]}" in ids.cli("plan", ids.config).stdout


def test_a_fit_before_a_holdout_of_its_split_is_warned_of(ids):
    fit = {"name": "n", "fit": "steps:N"}
    [warning] = ids.configure(stages=[fit, holdout("a")]).plan().warnings
    assert "the fit n comes before this holdout" in warning
    assert ids.configure(stages=[holdout("a"), fit]).plan().warnings == []
