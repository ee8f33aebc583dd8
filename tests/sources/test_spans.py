import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from shardline.errors import DataError
from shardline.sources import pieces
from shardline.sources.readers import text
from tests.projects import jsonl

TEXTS = ['"two\r\nlines, ""quoted"""', "plain", "\ufeffé", '5" nail', ' "spaced" ']
LINES = [f"{TEXTS[n % 5 if n > 100 else n % 3]},{n}" for n in range(200)]
ROWS = [{"kind": "a", "n": n} for n in range(200)]


@pytest.fixture(autouse=True)
def _small_spans(monkeypatch):
    monkeypatch.setattr(pieces, "SPAN_BYTES", 1000)
    monkeypatch.setattr(text, "BLOCK_BYTES", 201)


def run(project, name, content=None, **options):
    if content is not None:
        (project.root / name).write_bytes(content.encode(options.get("encoding", "utf-8")))
    project.configure(source={"splits": {"train": name}, "cuts": "content", **options})
    return project.materialize()


@pytest.mark.parametrize(
    ("name", "content", "options"),
    [
        ("a.csv", "\ufefft,n\r\n" + "\r\n".join(LINES), {}),
        ("a.csv", 'a "title\n\nt,n\r' + "\r".join(LINES) + "\r", {"skip_rows": 1}),
        ("a.csv", "\ufeff" + "\n".join(LINES), {"names": ["t", "n"]}),
        ("a.csv", "t; n\n" + "é; 1\n" * 500 + "x; 1.5", {"encoding": "cp1252"}),
        ("a.jsonl", "\ufeff" + jsonl([*ROWS, {"n": 0.5, "late": [1]}]), {}),
    ],
    ids=["crlf", "title", "names", "cp1252", "jsonl"],
)
def test_a_large_file_gives_the_same_rows_in_spans(project, name, content, options):
    [stage] = run(project, name, content, **options).stages
    shards, table = project.open().manifest.shards, project.open().to_arrow()
    assert stage.shards_run == len(shards) > 2
    assert shards[-1].first_row + shards[-1].rows == len(table) == stage.rows_run
    run(project, name, **options, cuts="rows")
    assert project.open().to_arrow() == table


def test_utf_16_stays_one_piece(project):
    report = run(project, "a.csv", "t,n\n" + "\n".join(LINES), encoding="utf-16")
    assert (report.stages[0].shards_run, report.stages[0].rows) == (1, 200)


def test_an_edit_parses_only_its_own_span_and_a_plan_writes_nothing(project):
    run(project, "a.jsonl", jsonl(ROWS))
    project.write({"a.jsonl": jsonl([ROWS[0], {"kind": "a", "n": -1}, *ROWS[1:]])})
    stored = set(project.store.rglob("*"))
    assert project.plan().stages[0].status == "stale"
    assert set(project.store.rglob("*")) == stored
    [stage] = project.materialize().stages
    assert (stage.shards_run, stage.rows_run + stage.rows_reused) == (1, 201)
    assert project.materialize().stages[0].status == "cached"
    assert project.materialize(force=["source"]).stages[0].rows_run == 201


def test_parquet_spans_outlast_a_row_that_shifts_the_row_groups(project):
    digests = []
    for rows in (ROWS, [{"kind": "a", "n": -1}, *ROWS]):
        pq.write_table(pa.Table.from_pylist(rows), project.root / "a.parquet", row_group_size=70)
        run(project, "a.parquet")
        assert project.open().to_arrow().to_pylist() == rows
        digests.append({shard.digest for shard in project.open().manifest.shards})
    assert len(digests[0]) > 2
    assert len(digests[1] - digests[0]) == 1
    with pytest.raises(DataError, match="row 130: 128 in column 'n'"):
        run(project, "a.parquet", types={"n": "int8"})


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        (
            "a.csv",
            "t,n\n" + '"a\r\nb",1\r\n' * 300 + "short\n" + "a,1\n" * 400,
            "line 602: the row",
        ),
        ("a.csv", "t,n\n" + "a,1\n" * 600 + '"open,1\n' + "a,1\n" * 400, "line 602: a quote"),
        ("a.jsonl", jsonl(ROWS) + "[1]\n", r"line 201: \[1\] is not an object"),
        ("a.jsonl", jsonl([{"n": 1}] * 128 + [{"n": "x"}] * 128), "line 129: 'x' in column"),
    ],
    ids=["short", "open", "array", "clash"],
)
def test_errors_give_the_line_in_the_file(project, name, content, message):
    for _ in range(2):
        with pytest.raises(DataError, match=message):
            run(project, name, content)


def test_warnings_give_the_row_in_the_file_and_heed_only_its_last_row(project):
    report = run(project, "a.csv", "t,n\n" + "Total,1\n" * 400 + "a,n/a\n")
    [warning] = report.warnings
    assert "a.csv has 'n/a' in row 401" in warning


def test_a_row_of_totals_is_named_above_spans_of_blank_rows(project):
    [warning] = run(project, "a.csv", "t,n\na,1\nTotal,1\n" + ",\n" * 2000).warnings
    assert "labelled 'Total'" in warning


def test_spans_are_read_from_s3(project, s3, s3_prefix):
    s3.fs.pipe_file(f"{s3_prefix}/a.jsonl", jsonl(ROWS).encode())
    assert run(project, f"{s3_prefix}/a.jsonl").stages[0].shards_run > 2
    assert project.open().to_arrow().to_pylist() == ROWS
