"""A dataset as a notebook uses it: by index, by row, as a frame and as a table."""

import base64
import io
import re

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from PIL import Image

from shardline.formats.display.html import html_table
from tests.projects import Project

LARGE = 2**60 + 1
ROWS = [{"n": n, "id": None if n == 4 else LARGE + n, "ids": [n, None]} for n in range(30)]
KEPT = [row for row in ROWS if row["n"] % 3]


@pytest.fixture(scope="module")
def data(tmp_path_factory):
    project = Project(tmp_path_factory.mktemp("rows") / "project")
    project.data(ROWS[:9], ROWS[9:10], ROWS[10:])
    project.configure(stages=[{"name": "some", "where": "n % 3 != 0"}]).materialize()
    return project.open()


@pytest.mark.parametrize("row", [0, 5, 6, 19, -1, -20, np.int8(7), np.uint64(7)])
def test_a_number_gives_a_row(data, row):
    assert data[row] == KEPT[row]


@pytest.mark.parametrize(
    "rows", [slice(4, 9), slice(None, None, -3), slice(15, 99), slice(3, 3), [19, 0, 0, -2], []]
)
def test_several_give_a_dict_of_lists(data, rows):
    wanted = KEPT[rows] if isinstance(rows, slice) else [KEPT[row] for row in rows]
    assert data[rows] == {name: [row[name] for row in wanted] for name in ROWS[0]}


def test_a_name_gives_a_column_and_booleans_pick_rows(data):
    assert data["id"] == [row["id"] for row in KEPT]
    assert data[np.array(data["n"]) > 26]["n"] == [28, 29]


@pytest.mark.parametrize(
    ("index", "error", "words"),
    [
        (20, IndexError, "no row 20: the dataset has 20 rows"),
        ([0, -21], IndexError, "no row -21"),
        ("text", KeyError, "the columns are: n, id, ids"),
        (1.0, TypeError, "a row number"),
        ([True, False], TypeError, "a boolean for each row"),
    ],
)
def test_a_wrong_index_is_named(data, index, error, words):
    with pytest.raises(error, match=words):
        data[index]


def test_iterating_gives_each_row(data):
    assert list(data) == KEPT


def test_only_the_shards_that_hold_the_rows_are_read(project):
    project.data(ROWS[:9], ROWS[9:]).materialize()
    data = project.open()
    project.store.joinpath(data.manifest.shards[1].blob.path).unlink()
    assert data[3] == ROWS[3]
    assert next(iter(data)) == ROWS[0]


def test_a_frame_keeps_integers_beside_a_null(data):
    frame = data.to_pandas()
    assert frame["id"].dropna().tolist() == [row["id"] for row in KEPT if row["id"]]
    assert frame["ids"].tolist() == data["ids"]


def test_tensors_keep_their_shapes(project):
    tensors = np.arange(24, dtype=np.float32).reshape(2, 3, 4)
    table = pa.table({"x": pa.FixedShapeTensorArray.from_numpy_ndarray(tensors)})
    pq.write_table(table, project.root / "x.parquet")
    project.configure(source={"splits": {"train": "x.parquet"}}).materialize()
    data = project.open()
    for found in (data[1]["x"], data["x"][1], list(data)[1]["x"], data.to_pandas()["x"][1]):
        np.testing.assert_array_equal(found, tensors[1], strict=True)
    assert data[2:] == data[[]] == {"x": []}
    project.configure(stages=[{"name": "none", "where": "false"}]).materialize()
    assert project.open().to_pandas().shape == (0, 1)
    assert "0 rows" in project.open()._repr_html_()


def test_a_frame_keeps_the_nanoseconds_of_a_time(project):
    times = pa.array([1, None], pa.time64("ns"))
    pq.write_table(pa.table({"t": times}), project.root / "t.parquet")
    project.configure(source={"splits": {"train": "t.parquet"}}).materialize()
    assert pa.array(project.open().to_pandas()["t"]) == times


def test_a_notebook_shows_the_first_rows(data):
    page = data._repr_html_()
    assert "20 rows" in page
    assert page.count("<tr>") == 1 + 10


def test_text_in_the_table_stays_text():
    page = html_table(pa.table({"<i>": ['<img src="x">']}), "<b>")
    assert not re.search("<(i|b|img)[ >]", page)
    assert "&lt;img src=&quot;x&quot;&gt;" in page


def test_pictures_show_however_they_are_stored():
    red = np.zeros((1, 200, 100, 3), np.uint8)
    red[..., 0] = 255
    Image.fromarray(red[0]).save(file := io.BytesIO(), "PNG")
    tensor = pa.FixedShapeTensorArray.from_numpy_ndarray
    columns = {
        "file": [file.getvalue()],
        "struct": [{"bytes": file.getvalue(), "path": None}],
        "pixels": tensor(red),
        "channels first": tensor(np.ascontiguousarray(red.transpose(0, 3, 1, 2) / 255)),
        "cut short": [file.getvalue()[:60]],
        "no picture": [b"abc"],
        "embedding": tensor(np.ones((1, 64), np.float32)),
    }
    found = re.findall('base64,([^"]+)', html_table(pa.table(columns), ""))
    images = [Image.open(io.BytesIO(base64.b64decode(text))) for text in found]
    assert [(i.size, i.getpixel((9, 9))) for i in images] == [((48, 96), (255, 0, 0, 255))] * 4
