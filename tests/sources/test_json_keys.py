import json

import pytest

import shardline
from shardline.errors import ConfigError, DataError
from shardline.sources.readers import text

ROWS = [{"text": f"hello {n}", "n": n * 1001} for n in range(20)]
LISTS = [list(row.values()) for row in ROWS]
COLUMNS = {name: [row[name] for row in ROWS] for name in ROWS[0]}
NAMES = list(COLUMNS)


@pytest.mark.parametrize("indent", [None, 2])
@pytest.mark.parametrize(
    ("document", "options"),
    [
        ({"v": [1.5e30] * 40, "meta": {"data": [{}]}, "data": ROWS, "z": 1}, {"rows_key": "data"}),
        ({"data": LISTS}, {"rows_key": "data", "names": NAMES}),
        ({"a": {"n": 1, "b": ROWS}}, {"rows_key": "a.b"}),
        ({"a": 1, "a.b": ROWS}, {"rows_key": "a.b"}),
        (LISTS, {"names": NAMES}),
    ],
)
def test_rows_are_found_under_a_key_and_in_lists(load, small_blocks, document, options, indent):
    assert load("a.json", json.dumps(document, indent=indent), **options) == COLUMNS


def test_json_lines_may_be_lists(load):
    assert load("a.jsonl", "\n".join(map(json.dumps, LISTS)), names=NAMES) == COLUMNS
    assert load("a.jsonl", "[[1], 2]\n[[3], 4]", names=["a", "b"]) == {"a": [[1], [3]], "b": [2, 4]}


def test_a_name_is_taken_by_nulls_and_need_not_be_selected(load):
    assert load("a.json", "[[null, 1]]", names=["a", "b"], columns=["a"]) == {"a": [None]}


def test_a_bare_number_is_not_cut_where_a_block_ends(load, small_blocks):
    numbers = [n * 1.0625e30 for n in range(200)]
    assert load("a.json", json.dumps({"x": numbers}), rows_key="x", names=["x"]) == {"x": numbers}


@pytest.mark.slow
def test_each_split_takes_its_own_key_from_one_file(tmp_path):
    path = tmp_path / "intents.json"
    path.write_text(json.dumps({"train": LISTS[:15], "val": LISTS[15:]}))

    def numbers(**rows_key):
        where = {"store": tmp_path / "store", "cluster": "inline"}
        splits = dict.fromkeys(rows_key, path)
        chain = shardline.read(splits, rows_key=rows_key, names=NAMES, **where)
        return [chain.dataset(split=split)["n"] for split in splits]

    most, rest = COLUMNS["n"][:15], COLUMNS["n"][15:]
    assert numbers(train="train", validation="val") == [most, rest]
    assert numbers(train="val", validation="train") == [rest, most]


def test_a_key_for_an_unknown_split_is_refused():
    with pytest.raises(ConfigError, match="`rows_key` names the split 'val'"):
        shardline.read("a.json", rows_key={"val": "val"})


@pytest.mark.parametrize(
    ("content", "options", "message"),
    [
        ('{"train": [["a", "b"]]}', {}, r"keys \['train'\].*source\.rows_key"),
        ('{"train":\n[["a", "b"]]}', {"rows_key": "train"}, r"line 2: .*source\.names"),
        ('{"d": [[1],\n[1, 2]]}', {"rows_key": "d", "names": ["a"]}, "line 2: the row has 2 value"),
        ('{"train": [], "val": []}', {"rows_key": "dev"}, "no key 'dev'.*'train', 'val'"),
        ('[{"a": 1}]', {"names": ["b"]}, "has 'b', but the JSON rows are objects"),
        ('{"d": {"a": 1}}', {"rows_key": "d"}, "holds no array"),
        ('{"d": [], "d": []}', {"rows_key": "d"}, "appears twice"),
        ('[{"a": 1}]', {"rows_key": "d"}, "expected an object"),
        ('{"d": [{"a": 1}]', {"rows_key": "d"}, "is whole"),
        ('{"d": [{"a": 1}], "e": [1,', {"rows_key": "d"}, "not valid JSON"),
    ],
)
def test_what_does_not_fit_is_named(load, content, options, message):
    with pytest.raises(DataError, match=message):
        load("a.json", content, **options)


def test_a_document_may_be_longer_than_a_row(load, small_blocks, monkeypatch):
    monkeypatch.setattr(text, "MAX_ROW_CHARACTERS", 100)
    content = json.dumps({"other": {"rows": ROWS}, "data": ROWS})
    assert load("a.json", content, rows_key="data") == COLUMNS
    with pytest.raises(DataError, match=r"source\.rows_key"):
        load("a.json", content)
