import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import shardline
from shardline.errors import ShardlineError
from shardline.inspection.preview import preview
from tests.projects import jsonl, ran, reasons

SOUNDS = {"d/x/a.wav": "a", "d/x/b.wav": "b"}
ROWS = [
    {"file_name": "./x/b.wav", "text": "two", "label": 2},
    {"file_name": "x\\a.wav", "text": "one", "label": 1},
]


@pytest.mark.parametrize(
    ("format", "entry"), [("jsonl", "d"), ("csv", "d/*/*.wav"), ("parquet", "d/x")]
)
def test_metadata_gives_each_file_its_row(project, format, entry):
    project.write(SOUNDS)
    path = project.root / f"d/metadata.{format}"
    if format == "parquet":
        pq.write_table(pa.Table.from_pylist(ROWS), path)
    else:
        csv = "file_name,text,label\n./x/b.wav,two,2\nx\\a.wav,one,1\n"
        path.write_text(csv if format == "csv" else jsonl(ROWS))
    assert not project.source(entry).materialize().warnings
    assert project.table().drop(["path"]).to_pylist() == [
        {"audio": b"a", "label": 1, "text": "one"},
        {"audio": b"b", "label": 2, "text": "two"},
    ]
    assert project.open().source_of(1).file == "d/x/b.wav"


def test_a_name_matches_whether_its_accents_are_composed_or_not(project):
    project.write({"d/e\u0301.wav": "1", "d/\xf1.wav": "2"})
    project.write({"d/metadata.csv": "file_name,n\n\xe9.wav,1\nn\u0303.wav,2"})
    assert not project.source("d").materialize().warnings
    assert project.table()["n"].to_pylist() == [1, 2]


def test_images_keep_their_columns_until_the_option_that_the_warning_names_is_set(project):
    row = {"file_name": "a.png", "objects": {"box": [[1.5, 2.0]]}}
    project.write({"d/a.png": "a", "d/metadata.jsonl": jsonl([row])})
    [warning] = project.source("d").materialize().warnings
    assert "d/metadata.jsonl" in warning
    assert "`source.metadata: true`" in warning
    assert project.table().column_names == ["image", "label", "path"]
    quiet = project.source("d", metadata=False).plan()
    assert not ran(quiet)
    assert not quiet.warnings
    assert project.source("d", metadata=True).rows()[0]["objects"] == row["objects"]


def test_cells_are_typed_across_folders_and_splits_under_the_sources_options(project):
    project.write({"a/1/f.wav": "1", "a/1/metadata.csv": "file_name;n;code\nf.wav;1,5;7"})
    project.write({"a/2/f.wav": "2", "a/2/metadata.csv": "file_name;n;code\nf.wav;n/a;8"})
    project.write({"b/f.wav": "3", "b/metadata.csv": "file_name;n;code\nf.wav;2;007"})
    options = {"decimal": ",", "null_values": ["n/a"], "columns": ["n", "code"]}
    project.configure(source={"splits": {"train": "a", "test": "b"}, **options})
    assert project.table().to_pydict() == {"n": [1.5, None], "code": ["7", "8"]}
    assert project.rows("test") == [{"n": 2.0, "code": "007"}]


def test_files_and_rows_without_each_other_are_named(project):
    text = "file_name,n\nx/a.wav,1\nx/gone.wav,2\ny/c.wav,3"
    project.write(SOUNDS | {"d/y/c.wav": "c", "d/metadata.csv": text})
    project.configure(source={"splits": {"train": "d/x", "test": "d/y"}})
    warnings = " ".join(project.materialize().warnings)
    assert "no row for d/x/b.wav, so" in warnings
    assert "a row for d/x/gone.wav, which" in warnings
    assert project.table()["n"].to_pylist() == [1, None]


@pytest.mark.parametrize(
    ("files", "message"),
    [
        ({"d/metadata.csv": "file_name\nx/a.wav\n./x/a.wav"}, "row 2: d/x/a.wav has a row already"),
        ({"d/metadata.csv": "file,n\nx/a.wav,1"}, "no column 'file_name'.*metadata: false"),
        ({"d/metadata.csv": "file_name,n\n,1"}, "row 1: 'file_name' is empty"),
        ({"d/metadata.csv": "file_name,audio\nx/a.wav,1"}, "the files' bytes"),
        ({"d/metadata.csv": "file_name", "d/x/metadata.jsonl": "{}"}, "two formats"),
    ],
)
def test_metadata_that_could_be_misread_is_refused(project, files, message):
    with pytest.raises(ShardlineError, match=message):
        project.write(SOUNDS | files).source("d").rows()


def test_an_edited_row_redoes_one_shard(project):
    rows = "".join(f"{n}.wav,t{n}\n" for n in range(12))
    project.write({f"d/{n}.wav": str(n) for n in range(12)})
    project.write({"d/metadata.csv": f"file_name,t\n{rows}"})
    [before] = project.source("d", shard_rows=4).materialize().stages
    project.edit("d/metadata.csv", "t7", "seven")
    assert reasons(project.plan(), "source") == ["1 file changed: d/metadata.csv"]
    [after] = project.materialize().stages
    assert (after.shards_run, after.shards_reused) == (1, before.shards_run - 1)
    assert {row["path"]: row["t"] for row in project.rows()}["7.wav"] == "seven"


def test_a_chain_and_its_preview_have_the_columns(project, monkeypatch):
    monkeypatch.chdir(project.write(SOUNDS | {"d/metadata.jsonl": jsonl(ROWS)}).root)
    chain = shardline.read("d", file_column="file", cluster="inline")
    assert [step.rows for step in preview(chain)] == [2]
    assert chain.dataset()["file"] == list(SOUNDS)


def test_objects_have_the_columns_too(project, s3, s3_prefix):
    files = {"d/k=1/a.wav": "a", "d/metadata.csv": "file_name,text\nk=1/a.wav,one"}
    for name, text in files.items():
        s3.fs.pipe_file(f"{s3_prefix}/{name}", text.encode())
    project.source(f"{s3_prefix}/d/*/*.wav", file_column="f", columns=["k", "text", "f"])
    assert project.rows() == [{"k": 1, "text": "one", "f": f"{s3_prefix}/d/k=1/a.wav"}]
