"""The shipped transforms count by what a stage reaches, and not by Shardline's version."""

import shutil
import sys
from pathlib import Path

import pytest

import shardline
from shardline import ConfigError, StageError
from shardline.lineage import ProjectCode
from shardline.lineage.importing import modules
from tests.projects import ran, reasons

TEXT = "shardline.transforms.text"
IMPORTS = {
    f"from {TEXT} import clean": "clean",
    f"from {TEXT} import *": "clean",
    f"import {TEXT}": f"{TEXT}.clean",
    f"import {TEXT} as text": "text.clean",
    "from shardline.transforms import text": "text.clean",
    "from shardline import transforms": "transforms.text.clean",
}


@pytest.fixture
def upgrade(tmp_path, monkeypatch):
    """Installs the transforms in another place, with an edit to those for text."""

    def install(old="", new=""):
        library = tmp_path / "site-packages/shardline"
        shipped = Path(shardline.__file__).parent / "transforms"
        shutil.copytree(shipped, library / "transforms", dirs_exist_ok=True)
        text = (shipped / "text.py").read_text()
        assert old in text
        (library / "transforms/text.py").write_text(text.replace(old, new))
        monkeypatch.setattr(modules, "_LIBRARY", library)

    return install


@pytest.mark.parametrize(
    "name",
    ["text:Tokenize", "text:Vocabulary", "images:decode", "sequences:pack", "tabular:features"],
)
def test_the_fingerprint_is_the_same_wherever_the_library_lies(tmp_path, upgrade, name):
    here = ProjectCode(tmp_path).fingerprint(f"shardline.transforms.{name}")
    upgrade()
    assert ProjectCode(tmp_path).fingerprint(f"shardline.transforms.{name}") == here
    assert "shardline" not in here.libraries
    assert ("tokenizers" in here.libraries) == (name == "text:Tokenize")


@pytest.mark.parametrize("statement", [None, *IMPORTS])
def test_an_upgrade_reruns_just_the_stages_that_reach_a_fix(project, upgrade, statement):
    project.data([{"text": "A  b"}]).configure(stages=[{"name": "m", "map": f"{TEXT}:clean"}])
    if statement:
        project.map(f"{statement}\ndef f(batch): return {IMPORTS[statement]}(batch)")
    assert project.rows() == [{"text": "a b"}]
    upgrade("no_padding()", "enable_padding()")
    assert ran(project.plan()) == {}
    upgrade("text.lower()", "text.upper()")
    assert reasons(project.materialize(), "m") == ["shardline/transforms/text.py: clean changed"]
    assert project.rows() == [{"text": "A B"}]


@pytest.mark.parametrize(
    "name", ["text:Tokenize", "images:decode", "numeric:Moments", "sequences:pack"]
)
def test_a_new_project_has_them_under_its_own_names_too(project, name):
    code = ProjectCode(project.init().root)
    own, shipped = f"tasks.transforms.{name}", f"shardline.transforms.{name}"
    assert code.fingerprint(own) == code.fingerprint(shipped)
    assert code.load(own) is code.load(shipped)


def test_a_patch_by_one_project_does_not_reach_another(project):
    project.write({"steps.py": f"import {TEXT} as text\ntext.UNKNOWN = 7\nf = text.encode_words"})
    patched = ProjectCode(project.root).load("steps:f")
    plain = ProjectCode(project.root).load(f"{TEXT}:encode_words")
    assert [f({"text": ["a"]}, {})["input_ids"] for f in (patched, plain)] == [[[7]], [[1]]]


def test_a_script_still_finds_them_after_a_run_that_used_others(tmp_path):
    ProjectCode(tmp_path).load("shardline.transforms.numeric:Moments")
    assert sys.modules["shardline"].transforms.text.clean({"text": ["A"]}) == {"text": ["a"]}


def test_an_error_shows_their_frames(project):
    project.data([{"text": 1}]).configure(stages=[{"name": "m", "map": f"{TEXT}:clean"}])
    with pytest.raises(StageError, match=r'transforms/text.py", line \d+, in clean') as caught:
        project.materialize()
    assert "shardline/stages" not in str(caught.value)


@pytest.mark.parametrize(("name", "meant"), [("txt:clean", "text"), ("text:claen", "clean")])
def test_a_misspelt_name_gets_a_suggestion(tmp_path, name, meant):
    with pytest.raises(ConfigError, match=f"Did you mean {meant}"):
        ProjectCode(tmp_path).fingerprint(f"shardline.transforms.{name}")
