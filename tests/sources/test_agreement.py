import pytest

from shardline.config.source import Source
from shardline.errors import DataError
from shardline.sources import agree, reader_settings


def test_a_column_has_one_type_in_all_splits_and_a_split_only_its_own_columns(load_splits):
    tables = load_splits(
        {"train": {"a.csv": "zip,y\n10001,1\n"}, "test": {"b.csv": "zip\n00501\n"}}
    )
    assert tables["train"].to_pydict() == {"zip": ["10001"], "y": [1]}
    assert tables["test"].to_pydict() == {"zip": ["00501"]}


def test_json_keys_may_be_missing_from_a_file(load_splits):
    files = {"a.jsonl": '{"a": 1}', "b.jsonl": '{"a": 2.5, "b": ["x"]}', "c.jsonl": ""}
    assert load_splits({"t": files})["t"].to_pydict() == {"a": [1.0, 2.5], "b": [None, ["x"]]}


def test_order_of_columns_and_files_without_rows_do_not_matter(load_splits):
    files = {"a.csv": "a,b\n", "b.csv": "", "c.csv": "b,a\n1,x\n"}
    assert load_splits({"t": files})["t"].to_pydict() == {"a": ["x"], "b": [1]}


def test_csv_digits_are_text_where_json_has_text(load_splits):
    files = {"a.csv": "id\n7\n", "b.jsonl": '{"id": "8"}'}
    assert load_splits({"t": files})["t"].to_pydict() == {"id": ["7", "8"]}


@pytest.mark.parametrize(
    ("files", "options", "message"),
    [
        ({"a.csv": "x\n1\n", "b.csv": "x,y\n1,2\n"}, {}, "b.csv has the column 'y' and a.csv"),
        ({"a.jsonl": '{"x": 1}', "b.jsonl": '{"x": "1"}'}, {}, "int64 in a.jsonl and string in b"),
        ({"a.csv": "x\n1\n"}, {"columns": ["y"]}, "source.columns` names the column 'y'"),
        ({"a.csv": "x\n1\n"}, {"types": {"y": "int8"}}, "source.types` names the column 'y'"),
    ],
)
def test_a_disagreement_names_its_parties(load_splits, files, options, message):
    with pytest.raises(DataError, match=message):
        load_splits({"t": files}, **options)


def test_an_unsurveyed_split_has_no_schema_yet():
    source = Source(splits={"t": "a.csv"}, columns=["x"])
    assert agree({"t": []}, source, complete=False) == {"t": None}


def test_settings_hold_only_what_decides_the_rows():
    plain = reader_settings(Source(splits={"t": "a.csv"}))
    other = Source(splits={"u": "b.csv"}, shard_rows=5, skip_rows=0, delimiter=";")
    assert reader_settings(other) == plain | {"delimiter": ";"}


@pytest.mark.parametrize(
    "options",
    [
        {"splits": {}},
        {"splits": {"a/b": "x"}},
        {"splits": {"t": []}},
        {"types": {"x": "list<integer>"}},
        {"delimiter": "::"},
        {"encoding": "zip"},
        {"names": ["a", "a"]},
    ],
)
def test_bad_options_are_refused(options):
    with pytest.raises(ValueError, match=next(iter(options))):
        Source(**{"splits": {"t": "a.csv"}} | options)
