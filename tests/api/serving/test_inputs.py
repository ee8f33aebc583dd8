from datetime import date

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import shardline
from shardline import DataError
from tests.projects import Project

CODE = """
    def f(batch):
        rows = zip(batch["text"], batch["count"], batch["price"], batch["day"])
        return {"seen": [repr(row) for row in rows]}
"""
ROW = {"text": ["a"], "count": [1], "price": [2.0], "day": [date(2024, 5, 1)]}
SEEN = ["('a', 1, 2.0, datetime.date(2024, 5, 1))"]


@pytest.fixture(scope="module")
def served(tmp_path_factory):
    project = Project(tmp_path_factory.mktemp("inputs") / "project").map(CODE)
    image = pa.FixedShapeTensorArray.from_numpy_ndarray(np.ones((1, 2, 3), np.uint8))
    about = [{"lang": "en", "links": [{"url": "a"}]}]
    pq.write_table(pa.table(ROW | {"image": image, "about": about}), project.root / "in.parquet")
    project.configure(source={"splits": {"train": "in.parquet"}}).materialize()
    return shardline.load_bundle(shardline.bundle(project.config, project.root / "served"))


@pytest.mark.parametrize(
    "rows",
    [
        ROW,
        pa.table(ROW),
        pd.DataFrame(ROW),
        pa.table(ROW).to_pylist(),
        {name: np.array(values) for name, values in ROW.items()},
        ROW | {"count": [1.0], "price": (2,), "day": ["2024-05-01"], "unknown": object()},
    ],
)
def test_functions_get_the_types_of_training_whatever_form_the_rows_have(served, rows):
    assert served.transform(rows)["seen"] == SEEN


def test_nulls_reach_the_function(served):
    assert served.transform(dict.fromkeys(ROW, (None,)))["seen"] == ["(None, None, None, None)"]


@pytest.mark.parametrize("image", [[[[1, 2, 3], [4, 5, 6]]], np.arange(1, 7).reshape(1, 2, 3)])
def test_an_array_may_come_as_nested_lists(served, image):
    [made] = served.transform(ROW | {"image": image})["image"]
    assert (made.dtype, made.tolist()) == (np.uint8, [[1, 2, 3], [4, 5, 6]])


def test_a_struct_may_leave_out_a_field_as_a_row_of_a_source_may(served):
    made = served.transform(ROW | {"about": [{"lang": "fr"}]})
    assert made["about"] == [{"lang": "fr", "links": None}]


def test_no_rows_give_no_rows(served):
    assert served.transform({name: [] for name in ROW}) == {name: [] for name in (*ROW, "seen")}


@pytest.mark.parametrize(
    ("rows", "message"),
    [
        ({"txet": ["a"]}, r"lack 'text' \(string\), 'count'.* They have: 'txet'"),
        ({}, "They have: no columns"),
        ([{"text": "a"}], "Row 0 lacks 'count'"),
        ("a sentence", r"The rows are a str. Give a dict of columns, as in \{'text': \[...\]"),
        (["a sentence"], "The rows are a list"),
        (ROW | {"text": "a"}, "'text' is one str"),
        (ROW | {"text": ["a", "b"]}, "differ in length: 'text' has 2, 'count' has 1"),
        (ROW | {"text": [7]}, "'text' holds int64, and in training it held string"),
        (ROW | {"text": [b"a"]}, "'text' holds binary"),
        (ROW | {"text": [["a"]]}, "'text' holds list"),
        (ROW | {"text": ["a", 7]}, "'text' cannot be stored"),
        (ROW | {"count": ["7"]}, "'count' holds string"),
        (ROW | {"count": [1.5]}, "'count' holds double"),
        (ROW | {"count": [True]}, "'count' holds bool"),
        (ROW | {"day": ["soon"]}, "'day' holds string"),
        (ROW | {"image": np.ones((1, 3, 2), np.uint8)}, "'image' holds"),
        (ROW | {"image": np.full((1, 2, 3), 0.5)}, "'image' holds"),
        (ROW | {"image": [[[1], [2, 3]]]}, "lists of several lengths"),
        (ROW | {"about": [{"lnag": "en"}]}, "'about' has the field 'lnag'.*are 'lang', 'links'"),
        (ROW | {"about": [{"lang": "en", "links": [{"uri": "a"}]}]}, "'about.links' has .* 'uri'"),
        (pa.table(ROW | {"about": [{"Lang": "en"}]}), "'about' has the field 'Lang'"),
    ],
)
def test_bad_rows_are_refused_with_the_column_and_what_it_should_be(served, rows, message):
    with pytest.raises(DataError, match=message):
        served.transform(rows)
