import json
import subprocess

import pytest

from shardline import DataError
from shardline.inspection.preview import preview

STEPS = """
import json

class Total:
    def partial(self, batch):
        return sum(batch["v"])

    def merge(self, parts):
        return sum(parts)

def f(batch, total):
    return {"rest": [total - v for v in batch["v"]]}

def endless():
    while True:
        yield {"v": 1}
"""


@pytest.fixture
def fitted(project):
    project.data([{"v": 1}], [{"v": v} for v in range(2, 11)]).write({"steps.py": STEPS})
    fit = {"name": "total", "fit": "steps:Total"}
    return project.configure(stages=[fit, {"name": "m", "map": "steps:f", "uses": ["total"]}])


def stages(project, **options):
    return {stage.name: stage for stage in preview(project.config, rows=2, **options)}


def debug(project, commands, *options):
    with project.start("preview", project.config, *options, stdin=subprocess.PIPE) as process:
        return "".join(process.communicate(commands, timeout=120)), process.returncode


def test_with_nothing_built_a_fit_sees_the_preview_rows(fitted):
    out = fitted.cli("preview", fitted.config, "--rows", 2, "--json").stdout
    _, total, last = json.loads(out)["stages"]
    assert (total["value"], total["fitted_on"]) == (3, "the preview's rows")
    assert last["samples"] == [{"v": 1, "rest": 2}, {"v": 2, "rest": 1}]
    assert not fitted.store.exists()


def test_a_stored_fit_is_used_while_it_is_up_to_date(fitted):
    fitted.materialize()
    before = {path: path.stat().st_mtime_ns for path in fitted.store.rglob("*")}
    found = stages(fitted)
    assert found["total"].fitted_on == "the whole split"
    assert [row["rest"] for row in found["m"].samples] == [54, 53]
    fitted.data([{"v": 5}])
    assert stages(fitted)["total"].value == 7
    assert list(stages(fitted, stage="source")) == ["source"]
    assert {path: path.stat().st_mtime_ns for path in fitted.store.rglob("*")} == before


@pytest.mark.parametrize(
    ("name", "head", "row"), [("a.csv", "v\n", "%s"), ("a.jsonl", "", '{"v": "%s"}')]
)
def test_only_the_start_of_a_file_is_read(project, monkeypatch, name, head, row):
    rows = (row % ("x" * 1000) + "\n") * 20_000
    (project.root / name).write_bytes((head + rows).encode() + b"\xff")
    project.configure(source={"splits": {"train": name}})
    with monkeypatch.context() as patch:
        patch.delattr("shardline.sources.finding.digest_cache.digest_file")  # nor is it hashed
        assert stages(project)["source"].rows == 2
    with pytest.raises(DataError):
        project.materialize()


def test_a_generator_is_not_run_to_its_end(fitted):
    fitted.configure(source={"splits": {"train": {"generator": "steps:endless"}}})
    assert stages(fitted)["m"].rows == 2


def test_a_breakpoint_stops_in_the_stage(fitted):
    fitted.edit("steps.py", '    return {"rest"', '    breakpoint()\n    return {"rest"')
    out, status = debug(fitted, "list\np total * 1111\ncontinue\n", "--rows", 1)
    assert (status, "1111" in out, "m (train): 1 row" in out) == (0, True, True), out


def test_pdb_opens_in_the_frame_of_the_user(fitted):
    fitted.edit("steps.py", '    return {"rest"', '    json.loads("{")\n    return {"rest"')
    out, status = debug(fitted, "p total * 1111\nquit\n", "--pdb")
    assert (status, "16665" in out) == (1, True), out
    assert "total, fitted on the preview's rows alone" in out
