import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from shardline import sources
from shardline.config.source import Source

NUMBERS = [str(number) for number in range(1, 31)]


def column(cells):
    return "id;x\n" + "".join(f"{row};{cell}\n" for row, cell in enumerate(cells))


@pytest.fixture
def warnings_of(tmp_path, small_blocks):
    """The warnings about columns, given the text of each file."""

    def warnings_of(*texts, **options):
        for number, text in enumerate(texts):
            (tmp_path / f"{number}.csv").write_text(text)
        source = Source(splits={"train": "*.csv"}, **options)
        pieces = sources.discover(tmp_path, source, "train")
        facts = [(piece, sources.survey_facts(tmp_path, piece, source)) for piece in pieces]
        return sources.text_columns(facts, source)

    return warnings_of


@pytest.mark.parametrize(
    ("cells", "options", "cell", "remedy"),
    [
        ([*NUMBERS, "n/a"], {}, "'n/a' in row 31", '["n/a"] as null'),
        (["NA"] * 200 + NUMBERS, {}, "'NA' in row 1", "source.null_values"),
        (["kg", *NUMBERS], {}, "'kg' in row 1", "totals or units"),
        (["1", "2", "3", "Total"], {}, "'Total' in row 4", "totals or units"),
        (["2", "1,5"], {}, "'1,5' in row 2", 'set `source.decimal: ","`.'),
        (["1,234.5", "7"], {}, "'1,234.5'", 'set `source.thousands: ","`.'),
        (["1.234,5"], {}, "'1.234,5'", '`source.decimal: ","` with `source.thousands: "."`'),
        (["1 234"], {}, "'1 234'", 'set `source.thousands: " "`.'),
        (["$1,200.50", "$3"], {}, "'$1,200.50'", "plain numbers"),
        (["5 %", "7%"], {}, "'5 %'", "plain numbers"),
        (["1", "(2)", "3-", "\u22124"], {}, "'(2)'", "plain numbers"),
        (["+1.5", "-2", "+3", "+0.5"], {}, "'+1.5' in row 1", "float64"),
        (["1,234", "12"], {}, "'1,234'", "whichever the file means"),
        (["1,5", "1.234"], {"decimal": ","}, "'1.234'", 'set `source.thousands: "."`.'),
        (["1,5", "1.5"], {}, "'1,5'", "several ways"),
    ],
)
def test_numbers_that_became_text_are_named_with_a_remedy(
    warnings_of, cells, options, cell, remedy
):
    [warning] = warnings_of(column(cells), **options)
    assert "column 'x'" in warning
    assert f"0.csv has {cell}" in warning
    assert remedy in warning


@pytest.mark.parametrize(
    ("cells", "options"),
    [
        (NUMBERS, {}),
        ([*NUMBERS, "00501", "n/a"], {}),
        ([*NUMBERS, "12345-6789"], {}),
        ([*NUMBERS, "C536379"], {}),
        (["+4420", "+4930", "112"], {}),
        ([*NUMBERS, "9" * 25], {}),
        (["Up", "Heat", "1917", "n/a"], {}),
        (["1,2", "1,2,3", "4,5,6", "7"], {}),
        (["n/a", "none"], {}),
        ([*NUMBERS, "n/a"], {"types": {"x": "string"}}),
        ([*NUMBERS, "n/a", "1,5"], {"null_values": ["n/a"], "decimal": ","}),
    ],
)
def test_codes_text_and_columns_that_are_settled_give_no_warning(warnings_of, cells, options):
    assert warnings_of(column(cells), **options) == []


def test_a_file_of_text_silences_the_numbers_in_another(warnings_of):
    assert warnings_of(column([*NUMBERS, "n/a"]), column(["some words"] * 200)) == []


def test_a_row_of_totals_is_named_though_it_changes_no_type(warnings_of):
    text = "fruit,sold\nfig,1\nplum,2\nTotal,3\n\n"
    [warning] = warnings_of(text, text)
    assert "last row of 0.csv, 1.csv is labelled 'Total'" in warning
    assert warnings_of(text, types={"sold": "int8"}) == [warning]
    assert warnings_of(text, types={"fruit": "string"}) == []


def test_many_files_and_columns_give_one_warning(warnings_of):
    text = "a,b,c,d,e\n1,2,3,4,5\nNA,NA,NA,NA,NA\n"
    [warning] = warnings_of(text, text, text)
    assert "'b', 'c', 'd' and 1 more" in warning


def test_a_cell_in_another_split_is_named_when_cached_and_renamed(project):
    project.write({"a.csv": column(NUMBERS), "test/b.csv": column(["tbd"])})
    project.configure(source={"splits": {"train": "a.csv", "test": "test"}})
    [warning] = project.materialize().warnings
    assert "test/b.csv has 'tbd' in row 1" in warning
    assert project.plan().warnings == project.materialize().warnings == [warning]

    (project.root / "test/b.csv").rename(project.root / "test/c.csv")
    assert project.plan().warnings == [warning.replace("b.csv", "c.csv")]


def test_a_survey_without_tallies_is_used_as_it_is(project, monkeypatch):
    project.write({"in/a.csv": column(NUMBERS)}).source("in")
    with monkeypatch.context() as patch:
        patch.setattr(
            sources, "survey_facts", lambda *given: {"survey": sources.survey(*given[:3])}
        )
        project.materialize()
    assert project.plan().is_cached
    [warning] = project.write({"in/b.csv": column(["n/a"])}).materialize().warnings
    assert "in/b.csv has 'n/a'" in warning


def test_a_stored_survey_has_only_the_fields_that_every_release_reads(tmp_path):
    (tmp_path / "a.csv").write_text(column(["1", "n/a"]))
    source = Source(splits={"train": "a.csv"})
    [piece] = sources.discover(tmp_path, source, "train")
    assert list(sources.survey(tmp_path, piece, source)) == ["schema", "cells", "sparse", "singles"]


def test_empty_files_of_any_format_give_one_warning(project):
    project.write({"in/a.csv": "", "in/b.csv": "x\n", "in/c.json": "[]", "in/z.csv": "x\n1\n"})
    pq.write_table(pa.table({"x": pa.array([], pa.int64())}), project.root / "in/d.parquet")
    np.savez(project.root / "in/e.npz", x=np.zeros(0, np.int64))
    project.source("in")
    assert "in/a.csv is empty" in project.plan().warnings[0]
    [warning] = project.materialize().warnings
    assert "in/a.csv, in/b.csv, in/c.json and 2 more are empty" in warning
    assert project.plan().warnings == [warning]


@pytest.mark.parametrize(
    ("splits", "expected"),
    [
        ({"train": "in"}, "in/_background_/, in/cat/c.dcm are passed over"),
        ({"train": "in/*/*.jpg"}, "in/_background_/ is passed over"),
        ({"train": ["in", "in/_background_"]}, ": in/cat/c.dcm is passed over"),
        ({"train": "in/*/*.jpg", "test": "in/_background_"}, None),
    ],
)
def test_what_is_passed_over_is_named_unless_a_tool_left_it(project, splits, expected):
    data = ["cat/a.jpg", "cat/b.jpg", "dog/a.jpg", "cat/c.dcm", "_background_/a.jpg"]
    left = [".DS_Store", "_SUCCESS", "cat/.a.jpg.crc", "__MACOSX/a.jpg", "README.md"]
    project.write({f"in/{name}": name for name in data + left})
    project.configure(source={"splits": splits})
    warnings = project.plan().warnings
    assert [expected in warning for warning in warnings] == ([True] if expected else [])
    assert project.materialize().warnings == warnings


def test_an_image_without_bytes_is_named(project):
    project.write({"in/cat/a.jpg": "a", "in/cat/b.jpg": ""})
    [warning] = project.source("in").materialize().warnings
    assert ": in/cat/b.jpg is empty" in warning


def test_a_delta_table_is_named_since_its_files_hold_deleted_rows(project):
    project.write({"in/_delta_log/0.json": "{}"})
    pq.write_table(pa.table({"x": [1]}), project.root / "in/part-0.parquet")
    [warning] = project.source("in").materialize().warnings
    assert "in/_delta_log/ belongs to a Delta table" in warning
    assert project.source("in/part-*.parquet").materialize().warnings == []
