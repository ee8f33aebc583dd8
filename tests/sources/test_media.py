"""Audio and any files. What they share with images is tested there."""

import pytest

import shardline
from shardline.errors import ConfigError
from shardline.sources.finding import media
from tests.projects import ran

CALLS = {"in/owl/1.wav": "a", "in/owl/_2.MP3": "b", "in/jay/1.flac": "c", "in/jay/2.ogg": "d"}


@pytest.mark.parametrize("entry", ["in", "in/*/*", ["in/owl", "in/jay"]])
def test_a_recording_is_a_row_with_its_folder_as_label(project, entry):
    project.write(CALLS | {"in/jay/cover.png": "x", "in/owl/._1.wav": "x"}).source(entry)
    [warning] = project.materialize().warnings
    assert "in/jay/cover.png is passed over" in warning
    assert project.rows() == [
        {"audio": b"c", "label": "jay", "path": "jay/1.flac"},
        {"audio": b"d", "label": "jay", "path": "jay/2.ogg"},
        {"audio": b"a", "label": "owl", "path": "owl/1.wav"},
        {"audio": b"b", "label": "owl", "path": "owl/_2.MP3"},
    ]


def test_recordings_that_are_outnumbered_need_the_format(project):
    project.write({"in/1.wav": "a", "in/1.txt": "words"})
    with pytest.raises(ConfigError, match=r"1\.wav .*source\.format"):
        project.source("in").rows()
    assert project.source("in", format="audio", columns=["path"]).rows() == [{"path": "1.wav"}]


def test_a_split_is_of_one_medium(project):
    with pytest.raises(ConfigError, match="either images or audio"):
        project.write(CALLS | {"pets/1.png": "a"}).source(["in", "pets"]).plan()


def test_a_stray_recording_is_no_row_among_images_or_tables(project):
    project.write({"in/1.png": "a", "in/2.png": "b", "in/3.wav": "c", "in/_4.wav": "d"})
    assert [row["path"] for row in project.source("in").rows()] == ["1.png", "2.png"]
    project.write({"tables/a.csv": "n\n1", "tables/_b.wav": "x", "tables/_c.wav": "x"})
    assert project.source("tables").rows() == [{"n": 1}]


def test_any_file_is_a_row_as_it_is_but_for_what_tools_leave(project):
    wanted = {"README": "r", "a.csv": "n\n1", "b/__init__.py": "i", "b/c.txt.gz": "not unpacked"}
    project.write({f"in/{name}": text for name, text in wanted.items()})
    project.write({"in/.git/config": "x", "in/_SUCCESS": ""})
    assert project.source("in", format="files").materialize().warnings == []
    assert project.rows() == [{"path": p, "bytes": text.encode()} for p, text in wanted.items()]


def test_a_file_too_large_for_a_row_is_refused_by_name(project, monkeypatch):
    monkeypatch.setattr(media, "MAX_FILE_BYTES", 3)
    with pytest.raises(ConfigError, match="in/b is over the 2 GB"):
        project.write({"in/a": "123", "in/b": "1234"}).source("in", format="files").plan()


@pytest.mark.parametrize(("format", "column"), [("audio", "audio"), ("files", "bytes")])
def test_a_row_knows_its_file(project, format, column):
    root = project.write(CALLS).root
    options = {"format": format, "columns": [column], "store": project.store, "cluster": "inline"}
    data = shardline.read(root / "in", **options).dataset()
    assert data[2] == {column: b"a"}
    assert data.source_of(2).file.endswith("in/owl/1.wav")


@pytest.mark.slow
@pytest.mark.parametrize("cuts", ["rows", "content"])
@pytest.mark.parametrize("format", ["audio", "files"])
def test_one_more_file_redoes_one_shard_of_each_stage(project, format, cuts):
    project.write({f"in/a/{n}.wav": str(n) for n in range(60)})
    project.source("in", format=format, shard_rows=20, cuts=cuts).map("def f(batch): return batch")
    assert ran(project.materialize())["m"] >= 3
    project.write({"in/a/00.wav": "first"})
    assert ran(project.materialize()) == {"source": 1, "m": 1}
    (project.root / "in/a/7.wav").unlink()
    assert ran(project.materialize()) == {"source": 1, "m": 1}
