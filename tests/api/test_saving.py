import os
import shutil

import pytest

import shardline
from shardline.errors import ConfigError
from tests.cells import Cells
from tests.projects import ran

PIPELINE = """
    import numpy as np, pandas as pd, shardline

    BONUS = np.array([0, 10, 20, 30])

    def helper(value):
        return int(BONUS[value])  # by its place

    def score(batch, note):
        return {"score": [helper(v) + len(open(note).read()) for v in batch["v"]]}

    def plus(k):
        return lambda batch: {"score": [s + k for s in batch["score"]]}

    def rows(rng):
        yield {"v": int(rng.integers(1, 4))}

    def chain_of(data):
        chain = shardline.read(data, name="my-scores", cluster="inline")
        chain = chain.map(score, files={"note": "note.txt"}).map(plus(1)).map(plus(100))
        return chain.filter(lambda batch: [helper(v) > 0 for v in batch["v"]])
"""


@pytest.fixture
def cells(project, monkeypatch):
    project.write({"in.csv": "v\n0\n1\n2\n", "note.txt": "ab"})
    shutil.rmtree(project.root / "flows")  # a notebook needs no project
    monkeypatch.chdir(project.root)
    return Cells(project.root, monkeypatch).run(PIPELINE, "chain = chain_of('in.csv')")


@pytest.mark.parametrize(
    ("data", "folder"),
    [
        ("'in.csv'", None),
        ("'in.csv'", "out/deep"),
        ("pd.DataFrame({'v': [0, 1]})", "../beside"),
        ("rows", "out"),
    ],
)
def test_a_saved_pipeline_finds_its_work_cached_without_the_notebook(cells, data, folder):
    chain = cells.run(f"chain = chain_of({data})").names["chain"]
    built = chain.dataset()
    config = chain.save(folder)
    cells.restart()
    (cells.root / ".shardline/captured").rename(cells.root / "gone")
    os.chdir(cells.root.parent)

    assert ran(shardline.plan(config)) == {}
    assert shardline.open_dataset(config).digest == built.digest
    shardline.materialize(config, force=["source", "score", "map", "map_2", "filter"])
    assert shardline.open_dataset(config).digest == built.digest


def test_the_module_is_one_file_to_read_and_edit(cells, project):
    cells.names["chain"].run()
    config = cells.names["chain"].save()
    assert [path.name for path in project.root.glob("*.py")] == ["captured__my_scores.py"]
    assert "map: captured__my_scores:score" in config.read_text()

    project.edit("captured__my_scores.py", "int(BONUS[value])  # by its place", "value")
    shardline.materialize(config)
    assert shardline.open_dataset(config)["score"] == [104, 105]


def test_two_versions_of_a_function_get_a_module_each(cells):
    cells.run("def score(batch): return {'score': [-s for s in batch['score']]}")
    chain = cells.run("chain = chain.map(score)").names["chain"]
    assert chain.dataset()["score"] == [-113, -123]
    config = chain.save()
    assert "captured__my_scores_2:score" in config.read_text()
    assert shardline.plan(config).is_cached


def test_in_a_project_the_config_goes_where_schedules_are_read(cells, project):
    (project.root / "flows").mkdir()
    config = cells.names["chain"].schedule(interval="1d").save()
    assert config == project.root / "configs/my-scores.yaml"
    assert (project.root / "captured__my_scores.py").is_file()
    assert "interval: 1d" in config.read_text()


def test_an_edited_file_is_written_over_only_on_request(cells, project):
    chain = cells.names["chain"]
    assert chain.save() == chain.save()
    project.edit("captured__my_scores.py", "by its place", "mine")
    with pytest.raises(ConfigError, match=r"captured__my_scores\.py exists, with other content"):
        chain.save()
    assert "mine" in (project.root / "captured__my_scores.py").read_text()

    cells.run("BONUS = [0, 1, 2]")
    chain.save(replace=True)
    assert "BONUS = [0, 1, 2]" in (project.root / "captured__my_scores.py").read_text()
    assert not list(project.root.glob("*.pickle"))


def test_a_config_that_could_not_run_is_not_saved(cells, project):
    with pytest.raises(ConfigError, match="Run the pipeline before you save it"):
        cells.run("frame = chain_of(pd.DataFrame({'v': [3]}))").names["frame"].save()
    project.write({"own.py": "def same(batch): return batch"})
    with pytest.raises(ConfigError, match=r"uses own\.py"):
        cells.names["chain"].map("own:same").save("out")
    assert not list(project.root.rglob("my-scores.yaml"))
