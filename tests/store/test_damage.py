"""What a run does about a damaged store, a full disk, and other runs."""

import json
import subprocess
import sys
from pathlib import Path

import pytest

from shardline import Dataset
from shardline.api.verify import verify
from shardline.errors import StoreError
from shardline.store.layout import record_path
from tests.projects import ran
from tests.store.damage import files, flip, shard

ROWS = [{"v": 1, "w": 2}, {"v": 2, "w": 4}, {"v": 3, "w": 6}]


def cut(path):
    path.write_bytes(path.read_bytes()[:-9])


def python(project, code):
    return subprocess.Popen(
        [sys.executable, "-P", "-c", f"import shardline\n{code}"],
        cwd=project.root,
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        text=True,
    )


@pytest.mark.parametrize("harm", [Path.unlink, cut])
@pytest.mark.parametrize("stage", ["source", "m"])
def test_a_lost_shard_is_rebuilt_alone(built, stage, harm):
    harm(shard(built, 1, stage))
    assert ran(built.materialize()) == {stage: 1}
    assert built.rows() == ROWS


def miscount(path):
    path.write_text(path.read_text().replace('"rows": 1', '"rows": 3'))


@pytest.mark.parametrize("harm", [Path.unlink, cut, miscount, lambda path: path.write_text("[]")])
def test_a_damaged_record_costs_its_own_work(built, harm):
    harm(built.store / record_path(built.open().manifest.records[0]))
    assert ran(built.materialize()) == {"m": 1}
    assert len(built.open()) == 3


def test_a_damaged_manifest_is_refused_and_then_rewritten(built):
    uri = built.open().manifest_uri
    flip(Path(uri))
    with pytest.raises(StoreError, match="damaged"):
        Dataset.open(uri)
    assert built.materialize().is_cached
    assert Dataset.open(uri).to_arrow().to_pylist() == ROWS


def test_a_damaged_history_costs_nothing(built):
    (built.store / "versions/test/m/train.txt").write_bytes(b"\xff\0../..")
    assert built.materialize().is_cached


@pytest.mark.parametrize(
    ("marker", "message"), [('{"format": 3}', "Upgrade"), ("{", "does not give a store's format")]
)
def test_an_unknown_format_is_refused(project, marker, message):
    project.data([{"v": 1}]).write({".shardline/shardline.json": marker})
    for call in (project.plan, project.materialize, project.open):
        with pytest.raises(StoreError, match=message):
            call()
    assert len(files(project)) == 1


def test_a_full_disk_is_named_and_finished_shards_are_kept(project):
    project.data([{"v": 1}], [{"v": 2}], [{"v": 2_000_000}])
    project.map("def f(b): return {'w': ['x' * v for v in b['v']]}")
    child = python(
        project,
        "import resource; resource.setrlimit(resource.RLIMIT_FSIZE, (10**6, 10**6))\n"
        "shardline.materialize('pipeline.yaml')",
    )
    last = child.communicate()[1].splitlines()[-1]
    assert "StoreError" in last
    assert "is full" in last
    assert not list((project.store / "tmp").iterdir())
    assert ran(project.materialize()) == {"m": 1}


def test_racing_runs_agree_on_a_function_that_is_not_deterministic(project, tmp_path):
    runs, gate = 3, tmp_path / "gate"
    gate.mkdir()
    code = """
        import os, time

        def f(batch, gate, runs):
            open(f"{gate}/{os.getpid()}", "w").close()
            deadline = time.time() + 120
            while len(os.listdir(gate)) < runs and time.time() < deadline:
                time.sleep(0.01)
            return {"w": [os.urandom(8).hex() for _ in batch["v"]]}
    """
    project.data(*([{"v": v}] for v in range(12))).map(code, args={"gate": str(gate), "runs": runs})
    script = "import json; print(json.dumps(shardline.materialize('pipeline.yaml').to_json()))"
    children = [python(project, script) for _ in range(runs)]
    outputs = [child.communicate() for child in children]
    assert [child.returncode for child in children] == [0] * runs, outputs
    assert len(list(gate.iterdir())) == runs  # all were in the first shard at once
    manifests = {json.loads(out)["stages"][-1]["manifest"] for out, _ in outputs}
    assert manifests == {project.open().manifest_uri}
    assert verify(project.config).ok
