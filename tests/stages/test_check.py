"""A failed check says what is wrong, starts nothing after it, and leaves the last good version."""

import pytest

from shardline import DataError, Dataset, StaleError
from shardline.inspection.preview import preview
from tests.projects import jsonl, ran, reasons

GOOD = [{"id": i, "text": "fine"} for i in range(10)]
CHECK = {"rules": {"has_text": "length(text) > 0"}, "unique": ["id"], "min_rows": 8, "max_rows": 20}


def checking(project, **options):
    stages = [{"name": "sound", "check": CHECK | options}, {"name": "m", "map": "steps:f"}]
    return project.write({"steps.py": "def f(b): return b"}).configure(stages=stages)


@pytest.mark.parametrize(
    ("rows", "problem", "sample"),
    [
        (
            [*GOOD, {"id": 10}, {"id": 11, "text": ""}],
            "2 of 12 rows break the rule has_text",
            "null",
        ),
        ([*GOOD, {"id": 3, "text": "again\x1b"}], "1 of 11 rows repeat the id", r"again\u001b"),
        (GOOD[:7], "there are 7 rows, and min_rows is 8", ""),
        ([{"id": i, "text": "x"} for i in range(21)], "max_rows is 20", ""),
    ],
)
def test_a_failure_shows_counts_and_rows_and_keeps_the_last_good_data(
    project, rows, problem, sample
):
    good = checking(project.data(GOOD)).materialize().stages[-1].manifest
    project.data(rows)
    for _ in range(2):
        with pytest.raises(DataError, match=problem) as caught:
            project.materialize()
        assert sample in str(caught.value)
    assert problem in reasons(project.plan(), "sound")[0]
    assert len((project.store / "versions/test/m/train.txt").read_text().split()) == 1
    assert Dataset.open(good).to_arrow().to_pylist() == GOOD
    assert ran(project.data(GOOD).materialize()) == {}


def test_a_rule_can_be_a_warning(project):
    checking(project.data([*GOOD, {"id": 10}]), warn="has_text")
    for _ in range(2):
        [warning] = project.materialize().warnings
        assert "in train, 1 of 11 rows break the rule has_text" in warning
    assert len(project.open()) == 11


def test_the_change_in_rows_is_measured_from_the_last_good_version(project):
    checking(project.data(GOOD), max_change=0.1).materialize()
    for _ in range(2):
        with pytest.raises(DataError, match=r"there are 8 rows after 10.*--force sound"):
            project.data(GOOD[:8]).materialize()
    project.materialize(force=["sound"])
    assert project.materialize().is_cached


def test_rows_that_passed_once_pass_again_and_a_change_is_warned_of_when_cached(project):
    checking(project.data(GOOD), max_change=0.1).materialize()
    project.data(GOOD[:8]).materialize(force=["sound"])
    assert project.data(GOOD).materialize().is_cached
    checking(project.data(GOOD[:8]), max_change=0.1, warn="max_change")
    for _ in range(2):
        assert "8 rows after 10" in project.materialize().warnings[0]


@pytest.mark.parametrize("splits", [["train", "test"], ["test"]], ids=str)
def test_one_bad_split_holds_back_the_others(project, splits):
    project.data(GOOD).write({"test.jsonl": jsonl(GOOD)})
    checking(project).settings["stages"][0]["splits"] = splits
    project.configure(source={"splits": {"train": "in/*", "test": "test.jsonl"}}).materialize()
    versions = [
        *project.store.glob("versions/test/sound/*"),
        *project.store.glob("versions/test/m/*"),
    ]
    project.data(GOOD[:9]).write({"test.jsonl": jsonl(GOOD[:2])})
    with pytest.raises(DataError, match="there are 2 rows"):
        project.materialize()
    assert {len(path.read_text().split()) for path in versions} == {1}
    with pytest.raises(StaleError, match=r"sound \(test\)"):
        project.open()


def test_no_split_goes_on_while_another_fails(project, ray_address):
    project.data(GOOD).write({"held.jsonl": jsonl([{"id": 0, "text": ""}] * 9000)})
    source = {"splits": {"train": "in/*", "validation": "held.jsonl"}, "shard_rows": 300}
    with pytest.raises(DataError, match=r"sound \(validation\)"):
        checking(project).configure(source=source, cluster=ray_address).materialize()
    assert not (project.store / "versions/test/m").exists()


def test_a_preview_only_warns(project):
    checking(project.data([{"id": 0, "text": ""}]))
    [warning] = [text for stage in preview(project.config) for text in stage.warnings]
    assert "1 of 1 rows break the rule has_text" in warning
