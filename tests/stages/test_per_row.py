"""`per_row`: which rows reach the function."""

import json
import os
import shutil
import signal
import subprocess
import sys

import pytest

from shardline.api.gc import gc
from shardline.api.verify import repair
from shardline.errors import ConfigError, StageError
from shardline.stages.per_row import shelf

ROWS = [{"n": n, "text": f"row {n}"} for n in range(24)]
NEW = {"n": 100, "text": "new"}
CODE = """
import os
import pyarrow as pa

def setting(name, default=None):
    return os.environ.get(name.upper(), default)

def note(values):
    with open("seen.log", "a") as log:
        log.writelines(f"{value}\\n" for value in values)

def f(batch):
    numbers = batch["n"].to_pylist() if isinstance(batch, pa.Table) else batch["n"]
    note(numbers)
    if str(numbers[0]) == setting("die_at"):
        os.kill(os.getpid(), 9)
    if any(str(n) in setting("fail_on", "").split() for n in numbers):
        raise OSError("no answer")
    return {"twice": [int(n) * 2 + int(setting("drift", 0)) for n in numbers]}

def one(row):
    note([row["n"]])
    return {"twice": int(row["n"]) * 2}

def odd(batch):
    note(batch["n"])
    return [n % 2 == 1 for n in batch["n"]]

def large(batch):
    return [n > 4 for n in batch["n"]]

class Model:
    def __init__(self):
        note([-1])
    def __call__(self, batch):
        return f(batch)
"""


def stage(**options):
    return {"name": "m", "map": "steps:f", "per_row": True, "batch_size": 3, **options}


@pytest.fixture
def project(project):
    project.settings["source"]["shard_rows"] = 4
    return project.write({"steps.py": CODE}).data(ROWS).configure(stages=[stage()])


def run(project, **options):
    """The values that reach the function, which the report counts too."""
    log = project.root / "seen.log"
    log.unlink(missing_ok=True)
    report = project.materialize(**options)
    seen = list(map(int, log.read_text().split())) if log.exists() else []
    assert report.stages[-1].rows_run == len(seen)
    return sorted(seen)


def doubled(rows):
    return [{**row, "twice": row["n"] * 2} for row in rows]


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"reads": ["n"], "batch_format": "numpy"},
        {"batch_format": "arrow"},
        {"map": "steps:one", "batched": False, "reads": ["n"]},
        {"map": "steps:one", "batched": False, "batch_format": "numpy"},
    ],
    ids=str,
)
def test_an_inserted_row_costs_one_and_another_order_none(project, options):
    assert len(run(project.configure(stages=[stage(**options)]))) == len(ROWS)
    rows = [ROWS[0], NEW, *ROWS[1:]]
    assert run(project.data(rows)) == [100]
    assert project.rows() == doubled(rows)
    report = project.data(rows[::-1]).materialize()
    assert (report.stages[-1].rows_run, report.stages[-1].rows_reused) == (0, len(rows))
    assert project.rows() == doubled(rows[::-1])


def test_a_filter_before_it_another_batch_size_and_an_unread_column_cost_nothing(project):
    run(project.configure(stages=[stage(reads=["n"])]))
    assert project.configure(stages=[stage(reads=["n"], batch_size=1)]).plan().is_cached
    before = {"name": "large", "filter": "steps:large"}
    assert run(project.configure(stages=[before, stage(reads=["n"])])) == []
    rows = [{**row, "text": "edited"} for row in ROWS[::-1]]
    assert run(project.data(rows)) == []
    assert project.rows() == doubled(rows[:-5])


def test_a_filter_reuses_its_verdicts(project):
    run(project.configure(stages=[{"name": "m", "filter": "steps:odd", "per_row": True}]))
    assert run(project.data([NEW, *ROWS])) == [100]
    assert project.rows() == ROWS[1::2]


def test_a_repeated_value_is_run_once_in_a_shard(project):
    rows = [ROWS[1], ROWS[2], ROWS[1], ROWS[1]]
    assert run(project.data(rows)) == [1, 2]
    assert project.rows() == doubled(rows)


def test_only_new_columns_are_stored(project):
    run(project)
    manifests = map(json.loads, map(bytes.decode, _manifests(project)))
    made, source = sorted(manifests, key=lambda manifest: manifest["stage"])
    for shard, given in zip(made["shards"], source["shards"], strict=True):
        assert shard["parts"][shard["columns"]["text"][0]] in given["parts"]


def _manifests(project):
    return (path.read_bytes() for path in project.store.glob("manifests/*"))


def test_rows_come_from_any_split_stage_name_or_pipeline(project):
    run(project)
    source = {"splits": {"test": "in/*.jsonl"}, "shard_rows": 5}
    assert run(project.configure(name="other", source=source, stages=[stage(name="n")])) == []


def test_pinned_code_is_the_pipelines_own(project):
    run(project.configure(stages=[stage(version=1)]))
    assert run(project.data(ROWS[1:])) == []
    assert len(run(project.data(ROWS[2:]).configure(name="other"))) == len(ROWS) - 2


def test_other_code_and_other_types_reuse_nothing(project):
    run(project.data([{"n": 0, "x": 0}]))
    assert run(project.data([{"n": 0, "x": 0.0}])) == [0]
    project.edit("steps.py", "int(n) * 2", "int(n) * 3")
    assert run(project) == [0]


def test_no_row_from_before_a_force_comes_back(project, monkeypatch):
    run(project)
    monkeypatch.setenv("DRIFT", "1")
    assert len(run(project.data(ROWS[:9]), force=["m"])) == 9
    assert run(project.data(ROWS[1:])) == list(range(9, 24))
    assert {row["twice"] % 2 for row in project.rows()} == {1}


def test_a_force_that_fails_leaves_the_earlier_rows(project, monkeypatch):
    run(project)
    monkeypatch.setenv("DRIFT", "1")
    monkeypatch.setenv("FAIL_ON", "20")
    with pytest.raises(StageError, match="no answer"):
        run(project, force=["m"])
    assert run(project.data(ROWS[1:])) == []
    assert project.rows() == doubled(ROWS[1:])


def test_a_stage_that_is_never_cached_reuses_nothing(project):
    run(project.configure(stages=[stage(cache=False)]))
    assert len(run(project.data(ROWS[1:]))) == len(ROWS) - 1


def test_rows_that_were_set_aside_are_not_results(project, monkeypatch):
    monkeypatch.setenv("FAIL_ON", "1 6")
    rows = [ROWS[1], *ROWS]
    with pytest.raises(StageError, match="more than 2 rows failed"):
        project.data(rows).configure(stages=[stage(max_bad_rows=2)]).materialize()
    assert project.configure(stages=[stage(max_bad_rows=3)]).materialize().stages[-1].rows == 22
    monkeypatch.setenv("FAIL_ON", "6")
    assert project.data(rows[::-1]).materialize().stages[-1].rows_run == 3
    assert project.rows() == doubled(row for row in rows[::-1] if row["n"] != 6)
    monkeypatch.delenv("FAIL_ON")
    assert run(project, retry_set_aside=True) == [6]
    assert project.rows() == doubled(rows[::-1])


def test_when_every_row_is_found_the_class_is_not_built_and_its_warnings_stay(project):
    warnings = project.configure(stages=[stage(map="steps:Model")]).materialize().warnings
    assert "DRIFT" in warnings[0]
    (project.root / "seen.log").unlink()
    assert project.data(ROWS[::-1]).materialize().warnings == warnings
    assert not (project.root / "seen.log").exists()


@pytest.mark.parametrize(
    ("result", "batched"),
    [("{'n': [1]}", True), ("{'x': __import__('numpy').ones(9)}", True), ("[]", False)],
)
def test_another_number_of_rows_is_an_error_and_not_a_bad_row(project, result, batched):
    project.map(f"f = lambda _: {result}", per_row=True, batched=batched, max_bad_rows=100)
    with pytest.raises(StageError, match="`per_row` promises one for each"):
        project.materialize()


def test_an_error_names_the_row_that_failed(project):
    code = "def f(row): return {'x': 1 / (row['n'] - 6)}"
    with pytest.raises(StageError, match=r"on row 7 of in/000\.jsonl"):
        project.map(code, per_row=True, batched=False).materialize()


def test_random_numbers_go_by_the_row(project):
    code = """
        import random, numpy as np
        OWN = random.Random(1)
        def f(row, rng):
            return {"x": [rng.random(), random.random(), np.random.rand(), OWN.random()]}
    """
    first = project.map(code, per_row=True, batched=False).rows()
    assert len({number for row in first for number in row["x"]}) == 4 * len(ROWS)
    shutil.rmtree(project.store)
    assert project.data(ROWS[:0:-1]).rows() == first[:0:-1]
    assert project.map(code, per_row=True, batched=False, seed=1).rows()[0] != first[-1]


@pytest.mark.parametrize(
    ("code", "error"),
    [
        ("def f(batch, rng): ...", ConfigError),
        ("class f:\n def __call__(self, batch, rng): ...", ConfigError),
        ("import random\ndef f(batch): random.random()", StageError),
        ("import random\nR = random.Random(0)\ndef f(batch): R.random()", StageError),
    ],
)
def test_a_batch_may_not_draw(project, code, error):
    with pytest.raises(error, match="Set `batched: false`"):
        project.map(code, per_row=True, max_bad_rows=100).materialize()
    assert project.store.exists() == (error is StageError)


def test_a_damaged_result_costs_its_own_rows(project):
    run(project)
    made = next(m for m in map(json.loads, _manifests(project)) if m["stage"] == "m")
    for shard, spoil in zip(made["shards"], (bytes, lambda _: b""), strict=False):
        path = project.store / shard["parts"][shard["columns"]["twice"][0]]["blob"]["path"]
        path.write_bytes(spoil(path.stat().st_size))
    assert run(project.data(ROWS[::-1])) == list(range(8))
    assert project.rows() == doubled(ROWS[::-1])


def test_a_repair_brings_back_the_record_that_names_the_shelf(project):
    run(project)
    [era] = [path for path in project.store.glob("records/*/*") if '"era"' in path.read_text()]
    era.unlink()
    mended = repair(project.config)
    assert mended.ok
    assert mended.rebuilt.stages[-1].rows_run == 0
    assert project.plan().is_cached


def test_many_results_are_searched_through_several_indexes(project, monkeypatch):
    monkeypatch.setattr(shelf, "INDEX_ROWS", 10)
    run(project)
    assert run(project.data([NEW, *ROWS[::-1]])) == [100]
    records = [json.loads(path.read_text()) for path in project.store.glob("records/*/*")]
    assert sum(shelf.HOLDERS in record["files"] for record in records) == 3


def test_gc_keeps_the_entries_of_the_results_that_it_keeps(project):
    run(project)
    run(project.data(ROWS[1:]))
    gc(project.config, keep=1, unfinished_days=0)
    assert len(list(project.store.glob("shelves/*/*/*"))) == 6
    assert project.plan().is_cached
    assert run(project.data(ROWS[::-1])) == [0]


def test_shards_that_a_killed_run_finished_are_searched(project):
    script = f"import shardline; shardline.materialize({str(project.config)!r})"
    killed = subprocess.run(
        [sys.executable, "-c", script], env=os.environ | {"DIE_AT": "8"}, check=False
    )
    assert killed.returncode == -signal.SIGKILL
    gc(project.config)
    assert run(project.data(ROWS[::-1])) == list(range(8, 24))


def test_on_ray(project, ray_address):
    run(project.configure(cluster=ray_address))
    assert run(project.data([NEW, *ROWS])) == [100]
    assert project.rows() == doubled([NEW, *ROWS])


def test_on_s3(project, s3_prefix):
    run(project.configure(store=s3_prefix))
    assert run(project.data([NEW, *ROWS])) == [100]
    assert gc(project.config, keep=1).by_folder["shelves"].files == 6
    assert run(project.data(ROWS[::-1])) == []
    assert project.rows() == doubled(ROWS[::-1])
