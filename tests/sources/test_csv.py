import csv
import gzip
import io
import math

import pyarrow as pa
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from shardline.errors import DataError
from shardline.sources.readers import text

CLEAN = "text,stars\ncafé was warm,5\nslow queue,2\n"
COLUMNS = {"text": ["café was warm", "slow queue"], "stars": [5, 2]}


@pytest.mark.parametrize(
    ("name", "content", "options"),
    [
        ("a.csv", CLEAN, {}),
        ("a.CSV", CLEAN.rstrip(), {}),
        ("a.csv", "\ufefftext,stars\r\ncafé was warm,5\r\n\r\nslow queue,2\r\n,\r\n", {}),
        ("a.csv", "\n,\n text , stars\ncafé was warm, 5\n  \n,,,\nslow queue,2 \n", {}),
        ("a.csv", CLEAN.replace("\n", "\r"), {}),
        ("a.csv", CLEAN.replace("\n", ",,\n"), {}),
        ("a.csv", CLEAN.replace(",", ";"), {}),
        ("a.csv", "stars, text\n5, café was warm\n2, slow queue\n", {}),
        ("a.csv", "sep=;\n" + CLEAN.replace(",", ";"), {}),
        ("a.tsv", CLEAN.replace(",", "\t"), {}),
        ("a.csv", CLEAN.encode("utf-16"), {}),
        ("a.csv", ",text,stars\n0,café was warm,5\n1,slow queue,2\n", {}),
        ("a.csv.gz", gzip.compress(CLEAN.encode(), mtime=0), {}),
        ("a.csv.zst", pa.compress(CLEAN.encode(), "zstd", asbytes=True), {}),
        ("a.csv", CLEAN.encode("cp1252"), {"encoding": "cp1252"}),
        ("a.csv", "Survey export,\n\n" + CLEAN, {"skip_rows": 2}),
        ("a.csv", CLEAN.partition("\n")[2], {"names": ["text", "stars"]}),
        ("a.txt", CLEAN.replace(",", "^"), {"format": "csv", "delimiter": "^"}),
    ],
)
def test_a_file_as_people_save_it_reads_like_a_clean_one(load, name, content, options):
    assert load(name, content, **options) == COLUMNS


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (CLEAN.encode("cp1252"), r"line 2: .*source\.encoding"),
        (CLEAN.encode("utf-16-le"), r"source\.encoding"),
        ("Survey export,\n\n" + CLEAN, r"line 1: .*source\.skip_rows"),
        ("Survey export\n" + CLEAN, r"line 2: .*source\.skip_rows"),
        ("Survey export\n" + CLEAN.replace(",", ";"), r"line 1: .*source\.skip_rows"),
        (CLEAN + "cheap, but cold,2\n", "line 4: the row has 3"),
        (CLEAN + "short\n", "line 4: the row has 1"),
        ("text\nfine\ncheap, but cold\n", r"line 3: .*one column, set `source\.delimiter`"),
        ('stars,text\n1,fine\n2,"open\n3,lost\n', "line 3: a quote .* never closed"),
        ('stars,text\n2,"open\n3,"next"\n', r"line 2: .*source\.quotes"),
        ("a,a\n1,2\n", r"line 1: 2 columns are named 'a'.*source\.names"),
        ("name;price, net\ntea;1,5\n", r"source\.delimiter"),
        (CLEAN + CLEAN, "line 4: the row repeats the column names"),
    ],
)
def test_a_doubtful_file_is_refused_with_line_and_remedy(load, content, message):
    with pytest.raises(DataError, match=rf"a\.csv, .*{message}"):
        load("a.csv", content)


@pytest.mark.parametrize(
    "cells",
    [
        ["NA", "null", "None", "yes"],
        ["true", "false"],
        ["00501", "10001"],
        ["+4420", "1"],
        ["18446744073709551001", "18446744073709551002"],
        ["9007199254740993", "0.5"],
        ["12e999", "1"],
        ["1e-999", "1"],
        ["0x10", "1"],
        ["nan", "inf"],
        ["2024-01-05", ""],
    ],
)
def test_cells_that_a_number_would_change_stay_text(load, cells):
    assert load("a.csv", "v,n\n" + "".join(f"{cell},1\n" for cell in cells))["v"] == cells


def test_numbers_are_typed_and_blanks_among_them_are_null(load):
    columns = load("a.csv", "n,x\n9007199254740993,1\n,1e-12\n-3,-inf\n")
    assert columns == {"n": [9007199254740993, None, -3], "x": [1.0, 1e-12, -math.inf]}


def test_declared_types_and_selection(load):
    options = {"types": {"ok": "bool", "n": "string"}, "columns": ["ok", "n"]}
    columns = load("a.csv", "n,x,x,ok\n1,a,b,true\n", **options)
    assert list(columns.items()) == [("ok", [True]), ("n", ["1"])]


def test_a_value_outside_its_declared_type_is_found_by_line(load, small_blocks):
    content = "t,n\n" + '"a\r\nb",1\r\n\r\n' * 40 + "c,300\n"
    with pytest.raises(DataError, match="line 122: '300' in column 'n' cannot be read as int8"):
        load("a.csv", content, types={"n": "int8"})


def test_a_tsv_file_that_was_saved_with_commas_is_not_one_column(load):
    with pytest.raises(DataError, match=r"line 1: .* no tab\. Set `source\.delimiter` to ','"):
        load("a.tsv", CLEAN)
    assert load("a.tsv", CLEAN, delimiter=",") == COLUMNS
    assert load("a.tsv", "text\ncheap, but cold\n") == {"text": ["cheap, but cold"]}


def test_quotes_can_be_ordinary_text(load):
    assert load("a.tsv", 't\tn\n"Hi" there\t1\n', quotes=False) == {"t": ['"Hi" there'], "n": [1]}


def test_many_lines_are_skipped_and_still_counted(load, small_blocks):
    with pytest.raises(DataError, match="line 104: the row has 1"):
        load("a.csv", "note\r\n" * 100 + CLEAN + "short\n", skip_rows=100)


def test_files_without_rows(load):
    assert load("a.csv", "a,b\n") == {"a": [], "b": []}
    assert load("a.csv", "") == {}


def test_a_field_may_span_many_blocks_up_to_the_limit(load, small_blocks, monkeypatch):
    field = "word\n" * 2_000
    assert load("a.csv", f't,n\n"{field}",1\n') == {"t": [field], "n": [1]}
    monkeypatch.setattr(text, "MAX_ROW_CHARACTERS", 1_000)
    with pytest.raises(DataError, match="line 2: the row is longer than the limit"):
        load("a.csv", f't,n\n"{field}",1\n')


def test_a_cut_archive_is_an_error(load):
    with pytest.raises(DataError, match=r"a\.csv\.gz cannot be read"):
        load("a.csv.gz", gzip.compress(CLEAN.encode())[:-12])


@settings(max_examples=60, suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(st.lists(st.tuples(*[st.text('é,;"\r\n \ufeff')] * 2), min_size=1, max_size=30))
def test_text_written_by_the_csv_module_comes_back(load, small_blocks, rows):
    rows = [(left + "x", right) for left, right in rows]
    file = io.StringIO()
    csv.writer(file).writerows([("a", "b"), *rows])
    assert list(zip(*load("a.csv", file.getvalue()).values(), strict=True)) == rows
