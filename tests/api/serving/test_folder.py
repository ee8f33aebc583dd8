import json
import shutil
import sys
from pathlib import Path
from types import ModuleType

import pyarrow as pa
import pytest

import shardline
from shardline import ConfigError, DataError
from tests.cells import Cells
from tests.projects import Project

ADD = """
    def f(batch):
        from helpers.numbers import STEP
        return {"x": [x + STEP for x in batch["x"]]}
"""
FILES = """
    import os
    from pathlib import Path

    import regex

    FIRST = (Path(__file__).parent / "assets/first.txt").read_text()
    SECOND = Path("assets/second.txt").read_text()

    class f:
        def __init__(self, folder, outside):
            self.text = Path(folder, "third.txt").read_text() + Path(outside).read_text()

        def __call__(self, batch):
            return {"text": [FIRST + SECOND + self.text + os.environ["END"] for _ in batch["x"]]}
"""
NOTEBOOK = """
    import numpy as np

    SQUARES = np.arange(5000) ** 2

    class Kinds:
        def partial(self, batch):
            return set(batch["kind"])

        def merge(self, parts):
            return set().union(*parts)

        def finish(self, kinds):
            return {kind: id_ for id_, kind in enumerate(sorted(kinds))}

    def f(batch, kinds):
        return {"square": SQUARES[batch["x"]], "label": [kinds[kind] for kind in batch["kind"]]}
"""


def adding(project, step=1, **options):
    project.write({"helpers/numbers.py": f"STEP = {step}"})
    return project.data([{"x": 1}]).map(ADD, **options)


def contents(folder):
    return {p.relative_to(folder).as_posix(): p.read_bytes() for p in folder.rglob("*.*")}


def test_modules_of_one_name_stay_apart(project, serve, tmp_path, monkeypatch):
    one = serve(adding(project), "one")
    two = serve(adding(Project(tmp_path / "other"), 2, version=1), "two")
    assert adding(project, 3).rows() == [{"x": 4}]
    monkeypatch.setitem(sys.modules, "helpers.numbers", own := ModuleType("helpers.numbers"))
    assert [each.transform({"x": [0]})["x"] for each in (one, two, one)] == [[1], [2], [1]]
    assert sys.modules["helpers.numbers"] is own


@pytest.mark.parametrize("pinned", [{}, {"version": 1}])
def test_it_holds_what_the_code_reaches_and_no_secret(
    project, serve, tmp_path, monkeypatch, pinned
):
    monkeypatch.setenv("END", ".")
    monkeypatch.setenv("API_KEY", "hunter2")
    (tmp_path / "fourth.txt").write_text("d")
    texts = {"assets/first.txt": "a", "assets/second.txt": "b", "more/third.txt": "c"}
    project.write(texts | dict.fromkeys(["more/.env", "unused.py", "assets/other.txt"], "hunter2"))
    files = {"folder": "more", "outside": str(tmp_path / "fourth.txt")}
    project.data([{"x": 1}]).map(FILES, files=files, env=["END", "API_KEY"], **pinned)
    folder = serve(project).folder.rename(tmp_path / "moved")
    shutil.rmtree(project.root)
    (tmp_path / "fourth.txt").unlink()
    monkeypatch.delenv("API_KEY")

    assert shardline.load_bundle(folder).transform({"x": [1]})["text"] == ["abcd."]
    held = contents(folder)
    assert not [name for name, data in held.items() if b"hunter2" in data]
    assert str(tmp_path).encode() not in held["bundle.json"]
    assert b"\nregex==" in held["requirements.txt"]
    assert b"tensorflow" not in held["requirements.txt"]
    monkeypatch.setenv("END", "!")
    with pytest.raises(
        ConfigError, match="Stage m: the environment variable END had another value"
    ):
        shardline.load_bundle(folder)


def test_a_secret_argument_is_refused(project, serve):
    project.data([{"x": 1}]).map("def f(batch, login): pass", args={"login": {"api_key": "k"}})
    with pytest.raises(ConfigError, match=r"Stage m cannot be served: login\.api_key is a secret"):
        serve(project)


def test_a_key_written_in_a_module_is_refused(project, serve):
    project.data([{"x": 1}]).map("API_KEY = '0123456789abcdef'\ndef f(batch): pass")
    with pytest.raises(ConfigError, match=r"steps\.py cannot be bundled: API_KEY looks like"):
        serve(project)


def test_a_notebooks_functions_values_and_classes_are_bundled(tmp_path, monkeypatch):
    cells = Cells(tmp_path / "notebook", monkeypatch).run(NOTEBOOK)
    monkeypatch.chdir(cells.root)
    rows = pa.table({"x": [1, 2, 3], "kind": ["b", "a", "b"]})
    chain = shardline.read(rows, cluster="inline").fit(cells.names["Kinds"], name="kinds")
    chain = chain.map(cells.names["f"], uses=["kinds"], remove_columns=["kind"])
    chain.run()
    folder = shardline.bundle(chain, tmp_path / "served")
    monkeypatch.chdir(tmp_path)
    shutil.rmtree(cells.root)
    cells.restart()

    served = shardline.load_bundle(folder)
    assert served.transform({"x": [4000]}) == {"x": [4000], "square": [16_000_000]}
    assert served.class_names([[0.1, 0.9], [0.8, 0.2]]) == ["b", "a"]
    assert not list(folder.rglob(".*"))


def test_the_shipped_transforms_are_the_bundles_own_copy(project, serve):
    project.data([{"text": "A"}])
    project.configure(stages=[{"name": "clean", "map": "shardline.transforms.text:clean"}])
    served = serve(project)
    assert served.transform({"text": [" A  B"]}) == {"text": ["a b"]}
    assert Path(served.maps[0].function.func.__code__.co_filename).is_relative_to(served.folder)


def test_only_an_earlier_bundle_is_replaced(project, serve):
    old = serve(adding(project))
    new = serve(adding(project, 2))
    assert [each.transform({"x": [0]})["x"] for each in (old, new)] == [[1], [2]]
    assert old.version != new.version
    (new.folder / "notes.txt").write_text("mine")
    before = contents(new.folder)
    with pytest.raises(ConfigError, match=r"holds notes\.txt, which is not part of a bundle"):
        serve(project)
    with pytest.raises(ConfigError, match="is a file"):
        serve(project, "served/notes.txt")
    assert contents(new.folder) == before


def test_a_changed_bundle_or_another_folder_does_not_load(project, serve):
    folder = serve(adding(project)).folder
    (folder / "code/helpers/numbers.py").write_text("STEP = 5")
    with pytest.raises(DataError, match=r"numbers\.py is missing, or has changed"):
        shardline.load_bundle(folder)
    (folder / "bundle.json").write_text('{"format": 2}')
    with pytest.raises(ConfigError, match="A newer Shardline"):
        shardline.load_bundle(folder)
    with pytest.raises(ConfigError, match="is not a bundle"):
        shardline.load_bundle(project.root)


@pytest.mark.slow
def test_the_command_says_what_the_bundle_takes_and_which_version_it_is(project):
    adding(project).materialize()
    said = json.loads(project.forked("bundle", project.config, "served", "--json").stdout)
    assert (said["inputs"], said["stages"], said["model"]) == ({"x": "int64"}, ["m"], None)
    data = shardline.open_dataset(project.config, version=said["version"])
    assert data.digest == project.open().digest
