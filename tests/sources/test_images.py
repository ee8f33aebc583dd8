import pytest

from shardline.errors import ConfigError
from shardline.sources.finding import groups
from tests.projects import ran, reasons

PETS = {"pets/cat/1.png": "a", "pets/cat/_2.JPG": "b", "pets/007/1.png": "c"}


@pytest.mark.parametrize(
    "entry", ["pets", "./pets/", "pets/*/*", "pets/**", ["pets/cat", "pets/007"]]
)
def test_an_image_is_a_row_and_strays_are_not(project, entry):
    project.write(PETS | {"pets/cat/notes.txt": "x", "pets/cat/.hidden.png": "x"})
    assert project.source(entry).rows() == [
        {"image": b"c", "label": "007", "path": "007/1.png"},
        {"image": b"a", "label": "cat", "path": "cat/1.png"},
        {"image": b"b", "label": "cat", "path": "cat/_2.JPG"},
    ]


def test_an_image_in_no_sub_folder_has_no_label(project):
    rows = project.write(PETS).source("pets/007").rows()
    assert rows == [{"image": b"c", "label": None, "path": "1.png"}]


def test_images_that_are_outnumbered_need_the_format(project):
    project.write({"d/a/1.png": "a", "d/a/1.txt": "caption", "d/labels.csv": "n\n1"})
    with pytest.raises(ConfigError, match=r"1\.png .*source\.format"):
        project.source("d").rows()
    assert project.source("d", format="images", columns=["path"]).rows() == [{"path": "a/1.png"}]


def test_numbered_folders_can_be_declared_integers(project):
    project.write({"d/3/a.png": "a"})
    assert project.source("d", columns=["label"], types={"label": "int8"}).rows() == [{"label": 3}]


def test_a_moved_image_changes_its_label_and_a_moved_folder_nothing(project):
    project.write(PETS).source("pets").materialize()
    (project.root / "pets").rename(project.root / "all")
    assert ran(project.source("all").plan()) == {}
    (project.root / "all/007").rename(project.root / "all/dog")
    assert project.rows()[-1]["label"] == "dog"


@pytest.mark.parametrize(("limit", "most"), [("PIECE_FILES", 8), ("PIECE_BYTES", 8 * 3)])
def test_one_more_image_disturbs_only_its_own_piece(project, monkeypatch, limit, most):
    monkeypatch.setattr(groups, limit, most)
    project.write({f"d/a/{n}.png": f"{n:03}" for n in range(60)}).source("d")
    [before] = project.materialize().stages
    assert 8 <= before.shards_run <= 20
    for n in range(60, 70):
        project.write({f"d/b/{n}.png": f"{n:03}"})
        assert reasons(project.plan(), "source") == [f"1 file added: d/b/{n}.png"]
        [after] = project.materialize().stages
        assert after.shards_reused >= before.shards_run + before.shards_reused - 1
        before = after
    assert sorted(int(row["image"]) for row in project.rows()) == list(range(70))


def test_an_option_of_another_format_is_refused(project):
    with pytest.raises(ConfigError, match=r"source\.delimiter` is for csv, tsv"):
        project.write(PETS).source("pets", delimiter=";").plan()
