"""`null_values`, `decimal` and `thousands`."""

import pytest
from pydantic import ValidationError

from shardline.config.source import Source
from shardline.errors import DataError
from shardline.sources import reader_settings

GERMAN = {"decimal": ",", "thousands": "."}


def column(cells):
    return "id\tx\n" + "".join(f"{row}\t{cell}\n" for row, cell in enumerate(cells))


@pytest.mark.parametrize(
    ("cells", "options", "values"),
    [
        (["1,5", "-2", " ,25 ", "", "1,5E+03"], {"decimal": ","}, [1.5, -2, 0.25, None, 1500]),
        (["1.234,5", "1.234", "12"], GERMAN, [1234.5, 1234, 12]),
        (["1,234.5", "-1,000,000", "1234"], {"thousands": ","}, [1234.5, -1e6, 1234]),
        (["9,007,199,254,740,993"], {"thousands": ","}, [2**53 + 1]),
        (["1 234", "1\u00a0234", "1\u202f234"], {"thousands": " "}, [1234] * 3),
        (["1'234", "1\u2019234"], {"thousands": "'"}, [1234] * 2),
        (["1", " n/a ", "-"], {"null_values": ["n/a", "-"]}, [1, None, None]),
        (["1", "-999", "-999.0"], {"null_values": -999}, [1, None, None]),
        (["a ", "NA", ""], {"null_values": ["NA"]}, ["a ", None, ""]),
        (["a", "NA"], {"null_values": {"id": ["NA"]}}, ["a", "NA"]),
        (["1.234", "?"], {**GERMAN, "null_values": "?", "types": {"x": "int16"}}, [1234, None]),
    ],
)
def test_cells_are_read_as_the_options_say(load, cells, options, values):
    assert load("a.tsv", column(cells), **options)["x"] == values


@pytest.mark.parametrize(
    ("cell", "options"),
    [
        ("1.234", {"decimal": ","}),
        ("1,234,567", {"decimal": ","}),
        ("1.5", GERMAN),
        ("0.123", GERMAN),
        ("01.02.2024", GERMAN),
        ("1,234.5", GERMAN),
        *[(cell, {"thousands": ","}) for cell in ("1,5", "1234,567", "01,234", ",123", "1.2,345")],
    ],
)
def test_a_number_in_another_notation_is_never_converted(load, cell, options):
    assert load("a.tsv", column(["7", cell]), **options)["x"] == ["7", cell]
    with pytest.raises(DataError, match=rf"line 3: '{cell}'.*source\.decimal"):
        load("a.tsv", column(["7", cell]), types={"x": "float64"}, **options)


def test_codes_and_times_keep_their_marks(load):
    text = "zip;at\n00501;2024-01-02 03:04:05.250\n"
    found = load("a.csv", text, types={"at": "timestamp[ms]"}, **GERMAN)
    assert (found["zip"], found["at"][0].microsecond) == (["00501"], 250_000)


@pytest.mark.parametrize(
    ("values", "nulls", "expected"),
    [
        (["1", '"n/a"', "2"], ["n/a"], [1, None, 2]),
        (['"a"', r'"n\/a"'], ["n/a"], ["a", None]),
        (["1", "-999", "-999.0"], [-999], [1, None, None]),
        (["true", "false"], [0], [True, False]),
    ],
)
def test_null_values_apply_to_json(load, values, nulls, expected):
    text = "".join(f'{{"x": {value}}}\n' for value in values)
    assert load("a.jsonl", text, null_values=nulls)["x"] == expected


def test_a_word_among_json_numbers_is_refused_with_the_option(load):
    with pytest.raises(DataError, match=r"line 2: 'n/a'.*source\.null_values"):
        load("a.jsonl", '{"x": 1}\n{"x": "n/a"}\n')


def test_null_values_of_an_unknown_column_are_refused(load):
    with pytest.raises(DataError, match="null_values` names the column 'y'"):
        load("a.csv", "x\n1\n", null_values={"y": "NA"})


@pytest.mark.parametrize(
    ("options", "message"),
    [({"thousands": "."}, "are both"), ({"null_values": [None]}, "Put it in quotes")],
)
def test_options_that_cannot_be_meant_are_refused(options, message):
    with pytest.raises(ValidationError, match=message):
        Source(splits={"train": "a.csv"}, **options)


def test_options_at_their_defaults_enter_no_key():
    source = Source(splits={"train": "a.csv"}, null_values=[], decimal=".", thousands=None)
    assert list(reader_settings(source)) == ["reader"]


@pytest.mark.parametrize(("mark", "written"), [(".", "."), (" ", "\u00a0")])
def test_a_listed_number_is_null_with_thousands_marks_too(load, mark, written):
    text = f"id;x\n1;-9{written}999\n2;-9{written}999,00\n3;9{written}999\n"
    columns = load("a.csv", text, null_values=[-9999], decimal=",", thousands=mark)
    assert columns["x"] == [None, None, 9999]


def test_a_declared_float_may_have_a_plus_sign(load):
    assert load("a.csv", "x\n+1.5\n+2\n", types={"x": "float64"}) == {"x": [1.5, 2.0]}
