import json
import math
from datetime import date

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from shardline.errors import DataError

ROWS = [{"x": 1e-12, "at": "2024-01-05T10:00:00+02:00"}, {"x": 2.0, "at": "2024-01-06"}]
LINES = "".join(json.dumps(row) + "\n" for row in ROWS)


@pytest.mark.parametrize("name", ["a.json", "a.jsonl"])
@pytest.mark.parametrize(
    "content",
    [
        LINES,
        "\ufeff\r\n" + LINES.replace("\n", "\r\n\r\n"),
        LINES.encode("utf-16"),
        json.dumps(ROWS),
        json.dumps(ROWS, indent=2),
        "\n".join(json.dumps(row, indent=2) for row in ROWS),
    ],
)
def test_every_layout_gives_the_same_rows(load, name, content):
    assert load(name, content) == {key: [row[key] for row in ROWS] for key in ROWS[0]}


def test_a_late_key_or_float_widens_the_whole_column(load, small_blocks):
    columns = load("a.jsonl", '{"a": 1}\n' * 100 + '{"a": 2.5, "b": ["x"]}')
    assert columns == {"a": [1.0] * 100 + [2.5], "b": [None] * 100 + [["x"]]}
    assert type(columns["a"][0]) is float


def test_nan_and_infinity_are_floats(load):
    first, second = load("a.jsonl", '{"x": NaN}\n{"x": -Infinity}\n')["x"]
    assert math.isnan(first)
    assert second == -math.inf


@pytest.mark.parametrize(
    ("row", "message"),
    [
        ('{"n": "007"}', r"another type.*source\.types"),
        ('{"n": true}', "another type"),
        ('{"n": 18446744073709551001}', r"beyond int64.*source\.types"),
        ('{"x": 9007199254740993}', "a float would round"),
        ('{"x": 1e999}', "too large"),
        ('{"n": 1, "n": 2}', "'n' appears twice"),
        ('{"t": "\\ud83d"}', "surrogate"),
        ('{"n": 1', "not valid JSON"),
        ("null", "not an object"),
        pytest.param('{"d": ' + "[" * 40 + "]" * 40 + "}", "nested deeper", id="deep"),
        pytest.param('{"d": ' + "[" * 10**5 + "]" * 10**5 + "}", "nested deeper", id="abyss"),
    ],
)
@pytest.mark.parametrize("layout", ["{}\n{}\n", "[{},\n{}]"])
def test_a_bad_row_is_found_by_line(load, small_blocks, layout, row, message):
    good = (",\n" if layout[0] == "[" else "\n").join(['{"n": 1, "x": 0.5, "t": "a"}'] * 20)
    with pytest.raises(DataError, match=rf"a\.jsonl, line 21: .*{message}"):
        load("a.jsonl", layout.format(good, row))


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ('{"data": [{"a": 1}]}', "one object"),
        ('{"a": {"0": 1, "1": 2}}', "one object"),
        ('[{"a": 1}', "file is whole"),
        ('[{"a": 1}]\n[{"a": 2}]', "text follows the array"),
    ],
)
def test_a_document_that_is_not_a_list_of_rows_is_refused(load, content, message):
    with pytest.raises(DataError, match=message):
        load("a.json", content)


def test_declared_types_hold_what_inference_refuses(load):
    content = (
        '{"id": 18446744073709551001, "any": [1], "day": "2024-01-05", "v": [1]}\n{"any": "x"}'
    )
    types = {"id": "uint64", "any": "string", "day": "date32", "v": "list<float32>"}
    assert load("a.jsonl", content, types=types) == {
        "id": [18446744073709551001, None],
        "any": ["[1]", "x"],
        "day": [date(2024, 1, 5), None],
        "v": [[1.0], None],
    }


def test_a_declared_type_does_not_round(load):
    with pytest.raises(DataError, match=r"line 2: 2\.5 in column 'n' cannot be read as int32"):
        load("a.jsonl", '{"n": 1}\n{"n": 2.5}\n', types={"n": "int32"})


def test_columns_left_out_need_no_type(load, small_blocks):
    content = '{"a": 1, "z": 1}\n{"a": 1, "z": "x"}\n' * 10 + '{"b": true}'
    assert load("a.jsonl", content, columns=["b", "a"])["b"] == [None] * 20 + [True]


ROW = st.fixed_dictionaries(
    {
        "t": st.none() | st.text(),
        "x": st.none() | st.floats(allow_nan=False) | st.integers(-(2**53), 2**53),
        "o": st.none()
        | st.fixed_dictionaries({"v": st.lists(st.none() | st.integers(-(2**63), 2**63 - 1))}),
    }
)


@settings(max_examples=40, suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(st.lists(ROW, min_size=1, max_size=12))
def test_lines_and_arrays_give_back_what_was_written(load, small_blocks, rows):
    columns = {key: [row[key] for row in rows] for key in rows[0]}
    assert load("a.json", json.dumps(rows)) == columns
    assert load("a.jsonl", "\n".join(json.dumps(r, ensure_ascii=False) for r in rows)) == columns
