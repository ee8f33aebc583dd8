"""A stage that is redone is all old or all new, and code without a fingerprint is not shared."""

import pytest

import shardline
from shardline import StageError
from shardline.stages import KINDS
from shardline.stages.export import ExportStage
from shardline.store import Store
from tests.projects import Project, jsonl, ran

ASKS_A_SERVICE = """
    def f(batch, service):
        answer = open(service).read()
        if answer.endswith(f"until {batch['v'][0]}"):
            raise ConnectionError("down")
        return {"answer": [answer[:3]]}
"""


@pytest.fixture
def service(tmp_path):
    (tmp_path / "service").write_text("old")
    return tmp_path / "service"


def asking(project, service, **options):
    project.data(*([{"v": v}] for v in range(4))).write({"held.jsonl": jsonl([{"v": 4}])})
    project.configure(source={"splits": {"train": "in/*", "validation": "held.jsonl"}})
    project.map(ASKS_A_SERVICE, args={"service": str(service)}, **options).materialize()
    return project


def answers(project):
    tables = (project.open(split).to_arrow() for split in ("train", "validation"))
    return [answer for table in tables for answer in table["answer"].to_pylist()]


@pytest.mark.parametrize("fails_at", [2, 4])
@pytest.mark.parametrize("options", [{}, {"version": 1}, {"cache": False}], ids=str)
def test_a_stage_that_fails_when_it_is_redone_stays_all_old(project, service, options, fails_at):
    asking(project, service, **options)
    service.write_text(f"new until {fails_at}")
    with pytest.raises(StageError, match="down"):
        project.materialize(force=["m"] if options.get("cache", True) else [])
    assert answers(project) == ["old"] * 5
    service.write_text("new")
    project.materialize(force=["m"])
    assert answers(project) == ["new"] * 5


def test_a_kill_among_the_commits_leaves_it_all_new(project, service, monkeypatch):
    asking(project, service)
    service.write_text("new")
    commit, left = Store.commit, iter(range(2))
    with monkeypatch.context() as patch:
        patch.setattr(Store, "commit", lambda *a, **k: (next(left), commit(*a, **k))[1])
        with pytest.raises(StopIteration):
            project.materialize(force=["m"])
    assert answers(project) == ["new"] * 5
    assert project.materialize().is_cached
    assert not list(project.store.glob("journals/*"))
    assert answers(project) == ["new"] * 5


@pytest.mark.parametrize("options", [{"version": 1}, {"cache": False}], ids=str)
@pytest.mark.parametrize("kind", ["map", "generator"])
def test_two_projects_in_one_store_keep_their_own_unfingerprinted_code(tmp_path, kind, options):
    projects = [Project(tmp_path / name).data([{"v": 1}]) for name in "ab"]
    for project in projects:
        name = project.root.name
        project.configure(name=name, store=str(tmp_path / "store"))
        if kind == "map":
            project.map(f"def f(b): return {{'by': [{name!r}]}}", **options)
        else:
            project.write({"steps.py": f"def f(): yield {{'by': {name!r}}}"})
            project.configure(source={"splits": {"train": {"generator": "steps:f", **options}}})
        project.materialize()
    assert [project.open().to_arrow()["by"].to_pylist() for project in projects] == [["a"], ["b"]]


def test_a_pin_that_another_project_of_the_same_name_has_run_gets_a_warning(tmp_path):
    def checkout(folder, word):
        project = Project(tmp_path / folder).data([{"v": 1}]).configure(store=str(tmp_path / "s"))
        project.write({"words.py": f"WORD = {word!r}"})
        return project.map("from words import WORD\ndef f(b): return {'by': [WORD]}", version=1)

    first, stranger = checkout("first", "one"), checkout("stranger", "other")
    assert first.materialize().warnings == []
    for report in (stranger.plan(), stranger.materialize(), stranger.materialize()):
        [warning] = report.warnings
        assert "its own `name`" in warning

    first.edit("words.py", "one", "edited")
    for project in (first, checkout("colleague", "edited"), checkout("behind", "one")):
        report = project.materialize()
        assert (report.is_cached, report.warnings) == (True, [])

    assert stranger.materialize(force=["m"]).warnings == []
    assert len(first.plan().warnings) == 1


@pytest.mark.parametrize(
    ("kind", "stage"), [("map", "m"), ("fit", "n"), ("holdout", "h"), ("export", "tfrecord")]
)
def test_a_new_version_of_a_kind_reruns_that_kind_alone(project, monkeypatch, kind, stage):
    code = "def f(b): return b\nclass N:\n def partial(s, b): return 1\n def merge(s, p): return 1"
    stages = [
        {"name": "m", "map": "steps:f"},
        {"name": "h", "holdout": {"key": "v", "fraction": 0.5}},
        {"name": "n", "fit": "steps:N"},
    ]
    project.data([{"v": v} for v in range(20)]).write({"steps.py": code})
    project.configure(stages=stages, export=["tfrecord"]).materialize()
    [own] = (each for each in (*KINDS, ExportStage) if each.key == kind)
    monkeypatch.setattr(own, "revision", own.revision + 1)
    assert set(ran(shardline.materialize(project.config))) == {stage}
