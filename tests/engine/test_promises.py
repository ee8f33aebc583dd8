"""Never stale, never redone: each edit is built in one process, and planned in a fresh one.

tests/lineage has many more edits of code. These follow one of each kind all the way to the rows.
"""

import json
import os
import shutil

import pytest

from shardline import ConfigError, StageError
from tests.projects import jsonl, ran, reasons

FILES = {
    "steps.py": '''
        import os
        from functools import partial
        import helpers as h
        from pkg import again
        import scaling

        STEP = int(os.environ.get("STEP", "1"))

        def adding(amount):
            return lambda v: v + amount

        closed = adding(1)
        bound = partial(h.times, by=1)

        class f(h.Base):
            """Adds up a value from everywhere."""
            def __init__(self, words, n):
                self.extra = len(open(words).read()) + n

            def __call__(self, batch, default=1):
                from lazy import late
                fixed = self.extra + self.base + STEP + default + late() + again() + scaling.K
                return {"v": [bound(closed(h.one(v))) + fixed for v in batch["v"]]}  # the sum

        def unrelated():
            return 1
    ''',
    "helpers.py": """
        def shifted(function):
            return lambda v: function(v) + 1

        @shifted
        def one(v):
            return v + 1

        def times(v, by):
            return v * by

        class Base:
            base = 1
    """,
    "lazy.py": "def late(): return 1",
    "pkg/__init__.py": "from pkg.inner import original as again",
    "pkg/inner.py": "def original(): return 1",
    "words.txt": "abc",
    "env/site-packages/scaling.py": "K = 1",
    "env/site-packages/scaling-1.0.dist-info/METADATA": "Name: scaling\nVersion: 1.0\n",
    "env/site-packages/scaling-1.0.dist-info/RECORD": "scaling.py,,\n",
    "env/site-packages/scaling-1.0.dist-info/top_level.txt": "scaling\n",
}


@pytest.fixture
def built(project, monkeypatch):
    project.write(FILES).data([{"v": 1}], [{"v": 2}])
    libraries = shutil.move(project.root / "env/site-packages", project.root.parent)
    monkeypatch.syspath_prepend(libraries)
    monkeypatch.setenv("PYTHONPATH", libraries)
    stage = {"name": "m", "map": "steps:f", "args": {"n": 1}, "files": {"words": "words.txt"}}
    project.configure(stages=[stage]).materialize()
    return project


def fresh_plan(project, *options, **env):
    """The reasons of each stale stage, as another process sees them."""
    stages = json.loads(project.cli("plan", project.config, "--json", *options, env=env).stdout)
    return {s["name"]: s["reasons"] for s in stages["stages"] if s["status"] == "stale"}


@pytest.mark.parametrize(
    ("file", "old", "new", "reason"),
    [
        ("steps.py", "+ fixed", "- fixed", "steps.py: f changed"),
        ("steps.py", "default=1", "default=2", "steps.py: f changed"),
        ("steps.py", "adding(1)", "adding(2)", "steps.py: closed changed"),
        ("steps.py", "by=1", "by=2", "steps.py: bound changed"),
        ("helpers.py", "return v + 1", "return v + 2", "helpers.py: one changed"),
        ("helpers.py", "function(v) + 1", "function(v) + 2", "helpers.py: shifted changed"),
        ("helpers.py", "base = 1", "base = 2", "helpers.py: Base changed"),
        ("lazy.py", "1", "2", "lazy.py: late changed"),
        ("pkg/inner.py", "1", "2", "pkg/inner.py: original changed"),
        ("words.txt", "abc", "abcd", "file words changed"),
        ("pipeline.yaml", '"n": 1', '"n": 2', "n 1 → 2"),
    ],
)
def test_an_edit_that_matters_reruns_and_its_revert_does_not(built, file, old, new, reason):
    before, text = built.rows(), (built.root / file).read_text()
    built.edit(file, old, new)
    assert reason in fresh_plan(built)["m"]
    assert built.rows() != before
    (built.root / file).write_text(text)
    assert built.materialize().is_cached
    assert built.rows() == before


def test_a_constant_from_the_environment_reruns(built):
    assert "steps.py: STEP changed" in fresh_plan(built, STEP="2")["m"]


def test_a_library_version_reruns(built):
    libraries = built.root.parent / "site-packages"
    info = (libraries / "scaling-1.0.dist-info").rename(libraries / "scaling-2.0.dist-info")
    (info / "METADATA").write_text("Name: scaling\nVersion: 2.0\n")
    assert fresh_plan(built) == {"m": ["scaling 1.0 → 2.0"]}


def test_new_content_reruns_though_size_and_time_are_kept(built):
    path = built.root / "in/000.jsonl"
    stamp = path.stat()
    path.write_text(jsonl([{"v": 7}]))
    os.utime(path, ns=(stamp.st_atime_ns, stamp.st_mtime_ns))
    assert fresh_plan(built)["source"] == ["1 file changed: in/000.jsonl"]
    assert ran(built.materialize()) == {"source": 1, "m": 1}


def test_edits_that_do_not_matter_rerun_nothing(built, tmp_path):
    built.edit("steps.py", "# the sum", "# a comment")
    built.edit("steps.py", "Adds up", "Sums")
    built.edit("steps.py", "adding(1)", "adding(\n    1,\n)")
    built.edit("steps.py", "unrelated():\n    return 1", "unrelated():\n    return 2")
    for name in ("in/000.jsonl", "words.txt", "helpers.py"):
        (built.root / name).touch()
    built.root = built.root.rename(tmp_path / "moved")
    resources = ["cpus=2", "memory=1GiB", "retries=3", "gpus=1", "name=renamed"]
    options = [text for change in resources for text in ("--set", f"stages.m.{change}")]
    assert fresh_plan(built, *options, PYTHONHASHSEED="7") == {}


def test_rows_added_at_the_end_cost_the_last_shards(project):
    rows = [{"v": v} for v in range(120)]
    project.configure(source={"splits": {"train": "in/*.jsonl"}, "shard_rows": 10})
    project.data(rows[:105]).map("def f(b): return b").materialize()
    stage = project.data(rows).materialize().stages[1]
    assert (stage.shards_run, stage.shards_reused) == (2, 10)
    assert project.rows() == rows


def test_one_file_more_than_a_hundred_costs_one_shard(project):
    files = [[{"v": v}] for v in range(101)]
    project.data(*files[:100]).map("def f(b): return b").materialize()
    stage = project.data(*files).materialize().stages[1]
    assert (stage.shards_run, stage.shards_reused) == (1, 100)


@pytest.mark.slow
def test_an_edit_with_the_same_output_stops_at_its_stage(project):
    project.init()
    text = (project.root / "configs/quickstart.yaml").read_text()
    project.config.write_text(text + "cluster: inline")
    project.materialize({"train.epochs": 1}, train=True)
    project.edit("tasks/transforms/text.py", "text.lower()", "text.lower().strip()")
    report = project.materialize({"train.epochs": 1, "stages.clean.batch_size": 7}, train=True)
    assert ran(report) == {"clean": 4}
    assert report.train.status == "cached"


def test_an_undeclared_project_file_stops_the_run(project):
    project.data([{"v": 1}]).write({"stop.txt": "a"})
    with pytest.raises(StageError, match=r"read stop\.txt.*files:"):
        project.map("def f(b): return {'w': [open('stop.txt').read()]}").materialize()


def test_a_declared_file_that_changes_during_the_run_stops_it(project):
    code = "def f(b, words): open(words, 'w').write('new'); return {'w': [open(words).read()]}"
    project.data([{"v": 1}]).write({"w.txt": "old"}).map(code, files={"words": "w.txt"})
    with pytest.raises(StageError, match="declared file words changed"):
        project.materialize()
    assert ran(project.write({"w.txt": "old"}).plan()) == {"m": 1}


def test_a_value_that_cannot_be_hashed_is_named_and_can_be_pinned(project):
    code = "IDS = (n for n in [1])\ndef f(b): return {'w': [next(IDS)]}"
    with pytest.raises(ConfigError, match=r"IDS cannot be fingerprinted.*version:"):
        project.data([{"v": 1}]).map(code).materialize()
    assert project.map(code, version=1).rows() == [{"v": 1, "w": 1}]
    assert project.map(code.replace("[1]", "[2]"), version=1).materialize().is_cached
    report = project.map(code.replace("[1]", "[2]"), version=2).materialize()
    assert reasons(report, "m") == ["version 1 → 2"]
    assert project.rows() == [{"v": 1, "w": 2}]


def test_an_uncached_stage_runs_every_time(project):
    project.data([{"v": 1}]).map("import time\ndef f(b): return {'t': [time.time()]}", cache=False)
    assert project.rows() != project.rows()
    assert reasons(project.plan(), "m") == ["cache: false"]
