import datetime

import numpy as np
import pyarrow as pa
import pyarrow.dataset as ds
import pyarrow.parquet as pq
import pytest

from shardline.errors import ConfigError, ShardlineError
from tests.projects import ran

LABELS = ["cat", "a b+é/%20=?", "", None, "NULL", "007"]
ROWS = [{"x": x, "year": 2020 + x % 2, "label": label} for x, label in enumerate(LABELS)]


def by_x(project):
    return sorted(project.rows(), key=lambda row: row["x"])


def write_with_pyarrow(table, folder, format):
    by = {"partitioning": ["year", "label"], "partitioning_flavor": "hive"}
    ds.write_dataset(table, folder, format=format, **by)


def write_with_duckdb(table, folder, more):
    import duckdb

    with duckdb.connect() as database:
        database.register("t", table)
        database.execute(f"copy t to '{folder}' (partition_by (year, label), {more})")


@pytest.mark.slow
@pytest.mark.parametrize(
    ("write", "how"),
    [
        (write_with_pyarrow, "parquet"),
        (write_with_pyarrow, "csv"),
        (write_with_pyarrow, "feather"),
        (write_with_duckdb, "format parquet"),
        (write_with_duckdb, "format parquet, write_partition_columns"),
        (write_with_duckdb, "format csv, write_partition_columns"),
    ],
)
def test_folders_give_back_the_columns_that_were_written(project, write, how):
    write(pa.Table.from_pylist(ROWS), project.root / "d", how)
    assert by_x(project.source("d", partitions=True)) == ROWS


def test_folders_are_unescaped_as_spark_escapes_them(project):
    folder = "d/at=2024-01-02 03%3A04%3A05/a%3Db=é+50%"
    project.write({f"{folder}/part-00000-c000.json": '{"x": 1}', "d/_SUCCESS": ""})
    rows = project.source("d", partitions=True, types={"at": "timestamp[s]"}).rows()
    assert rows == [{"x": 1, "at": datetime.datetime(2024, 1, 2, 3, 4, 5), "a=b": "é+50%"}]


@pytest.mark.parametrize(
    ("texts", "values"),
    [
        (["-1", "__HIVE_DEFAULT_PARTITION__"], [-1, None]),
        (["0.5", "2"], [0.5, 2.0]),
        (["01", "10"], ["01", "10"]),
        (["1.1", "1.10"], ["1.1", "1.10"]),
        (["1", "9" * 19], ["1", "9" * 19]),
    ],
)
def test_a_column_has_one_type_in_all_splits_and_no_value_changes(project, texts, values):
    splits = {split: f"d/v={text}" for split, text in zip(["train", "test"], texts, strict=True)}
    project.write({f"{folder}/p.csv": "x\n1" for folder in splits.values()})
    project.configure(source={"splits": splits, "partitions": True})
    assert [project.rows(split)[0]["v"] for split in splits] == values


@pytest.mark.parametrize("name", ["p.csv", "p.jsonl", "p.txt", "p.parquet", "p.npy"])
def test_a_folders_column_can_be_selected_alone(project, name):
    texts = {"p.csv": "x\n1\n2", "p.jsonl": '{"x":1}\n{"x":2}', "p.txt": "a\nb"}
    project.write({f"d/k=NULL/{name}": text for name, text in texts.items()})
    pq.write_table(pa.table({"x": [1, 2]}), project.root / "d/k=NULL/p.parquet")
    np.save(project.root / "d/k=NULL/p.npy", [1, 2])
    project.source(f"d/*/{name}", partitions=True, columns=["k"], null_values=["NULL"])
    assert project.rows() == [{"k": None}] * 2


def test_without_the_option_a_warning_names_it(project):
    project.write({"d/k=a/p.csv": "x\n1"}).source("d")
    [warning] = project.materialize().warnings
    assert "`source.partitions: true`" in warning
    assert project.rows() == [{"x": 1}]
    quiet = project.source("d", partitions=False).plan()
    assert not ran(quiet)
    assert not quiet.warnings
    assert not project.source("d", columns=["x"]).materialize().warnings
    with pytest.raises(ShardlineError, match=r"source\.partitions: true"):
        project.source("d", columns=["k"]).rows()
    assert not project.write({"d/k=a/p.csv": "x,k\n1,a"}).source("d").materialize().warnings


def test_a_moved_file_takes_its_new_folders_value(project):
    project.write({"d/k=a/p.csv": "x\n1", "d/k=b/p.csv": "x\n1"})
    assert [row["k"] for row in project.source("d", partitions=True).rows()] == ["a", "b"]
    (project.root / "d/k=b").rename(project.root / "d/k=c")
    [source] = project.materialize().stages
    assert (source.shards_run, source.shards_reused) == (1, 1)
    assert [row["k"] for row in project.rows()] == ["a", "c"]


@pytest.mark.parametrize(
    ("files", "options", "message"),
    [
        ({"d/k=a/p.csv": "x,k\n1,a\n2,b"}, {}, "has 'b' in column 'k', and its folder says 'a'"),
        ({"d/k=a/k=b/p.csv": "x\n1"}, {}, "two values"),
        ({"d/k=%FF/p.csv": "x\n1"}, {}, "UTF-8"),
        ({"d/k=a/p.csv": "x\n1", "d/p.csv": "x\n1"}, {}, "d/p.csv does not"),
        ({"d/k=a/p.csv": "x\n1"}, {"types": {"k": "int8"}}, "k=a/p.csv gets 'a'"),
        ({"d/p.csv": "x\n1"}, {"file_column": "x"}, "has a column 'x' already"),
    ],
)
def test_a_layout_that_contradicts_itself_is_refused(project, files, options, message):
    with pytest.raises(ShardlineError, match=message):
        project.write(files).source("d", partitions=True, **options).rows()


def test_audio_has_its_folders_columns_by_default(project):
    project.write({"d/label=3/by=al/a.wav": "a", "d/label=4/b.wav": "b"})
    assert project.source("d", columns=["label", "by"]).rows() == [
        {"label": 3, "by": "al"},
        {"label": 4, "by": None},
    ]


def test_the_file_column_follows_a_renamed_file(project):
    project.write({"d/a.csv": "x\n1", "d/b.csv": "x\n1"})
    project.source("d", file_column="file").materialize()
    (project.root / "d/b.csv").rename(project.root / "d/c.csv")
    assert project.rows() == [{"x": 1, "file": "d/a.csv"}, {"x": 1, "file": "d/c.csv"}]
    with pytest.raises(ConfigError, match="Add 'file'"):
        project.source("d", file_column="file", columns=["x"]).plan()


@pytest.mark.slow
def test_small_files_that_share_a_shard_keep_their_own_columns(project):
    project.write({f"d/k={x % 3}/{x}.jsonl": f'{{"x": {x}}}' for x in range(130)})
    [source] = (
        project.source("d", partitions=True, file_column="f", cuts="content").materialize().stages
    )
    assert source.shards_run == 1
    (project.root / "d/k=2").rename(project.root / "d/k=4")
    assert by_x(project) == [
        {"x": x, "k": (x % 3) ** 2, "f": f"d/k={(x % 3) ** 2}/{x}.jsonl"} for x in range(130)
    ]


def test_each_span_of_a_large_file_gets_the_columns(project, monkeypatch):
    monkeypatch.setattr("shardline.sources.pieces.SPAN_BYTES", 256)
    project.write({"d/k=a/p.csv": "x\n" + "".join(f"{x}\n" for x in range(200))})
    [source] = project.source("d", partitions=True, cuts="content").materialize().stages
    assert source.shards_run > 1
    (project.root / "d/k=a").rename(project.root / "d/k=b")
    assert project.rows() == [{"x": x, "k": "b"} for x in range(200)]


def test_an_empty_file_has_no_say_in_the_order_or_types_of_columns(project):
    project.write({"in/y=-/a.csv": "", "in/y=1/a.csv": "n\n2\n"})
    [row] = project.configure(source={"splits": {"train": "in"}, "partitions": True}).rows()
    assert list(row.items()) == [("n", 2), ("y", 1)]
