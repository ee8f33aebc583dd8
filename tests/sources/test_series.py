import gzip
import io
import json
import pickle
import shutil

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from pyarrow import feather

from shardline.cluster.job import name_rows
from shardline.config.source import Source
from shardline.errors import DataError, StageError
from shardline.sources import Piece, Series, SourceFile, in_series, series
from shardline.store import SeriesOrigin, Shard

FILES = 24
SOURCE = {"splits": {"train": "in"}, "cuts": "content"}
DOUBLE = "def f(batch):\n    return {'twice': [2 * n for n in batch['n']]}"


@pytest.fixture(autouse=True)
def _short_series(monkeypatch):
    monkeypatch.setattr(series, "FEW_FILES", 4)
    monkeypatch.setattr(series, "SERIES_FILES", 12)
    monkeypatch.setattr(series, "MANY_FILES", FILES)


def lines(numbers):
    return "".join(f"{json.dumps({'n': n})}\n" for n in numbers)


def saved(write):
    def content(numbers):
        write(numbers, file := io.BytesIO())
        return file.getvalue()

    return content


WRITERS = {
    "jsonl": lambda numbers: lines(numbers).encode(),
    "jsonl.gz": lambda numbers: gzip.compress(lines(numbers).encode()),
    "json": lambda numbers: json.dumps([{"n": n} for n in numbers], indent=1).encode(),
    "csv": lambda numbers: "\r\n".join(map(str, ["n", *numbers])).encode("utf-8-sig"),
    "txt": lambda numbers: "\n".join(map(str, numbers)).encode(),
    "parquet": saved(lambda numbers, file: pq.write_table(pa.table({"n": numbers}), file)),
    "arrow": saved(lambda numbers, file: feather.write_feather(pa.table({"n": numbers}), file)),
    "npy": saved(lambda numbers, file: np.save(file, numbers)),
    "npz": saved(lambda numbers, file: np.savez(file, n=numbers)),
}


def fill(project, extension="jsonl"):
    """File 07 holds 21, 22 and 23."""
    (project.root / "in").mkdir()
    for number in range(FILES):
        content = WRITERS[extension](list(range(3 * number, 3 * number + 3)))
        (project.root / f"in/{number:02}.{extension}").write_bytes(content)
    return project.configure(source=SOURCE)


def shards(project):
    return [shard.digest for shard in project.open().manifest.shards]


@pytest.mark.slow
@pytest.mark.parametrize("extension", WRITERS)
def test_small_files_share_shards_and_keep_their_order_and_names(project, extension):
    [column] = fill(project, extension).table().columns
    assert list(map(int, column.to_pylist())) == list(range(3 * FILES))
    assert len(shards(project)) <= FILES / 4
    assert str(project.open().source_of(22)) == f"row 2 of in/07.{extension}"


def test_one_file_more_or_less_seldom_disturbs_a_second_series(monkeypatch):
    monkeypatch.setattr(series, "SERIES_FILES", 64)
    files = [Piece((SourceFile(f"{n:04}.csv", 9, str(n), None),), "csv") for n in range(400)]

    def cut(pieces):
        return set(in_series(pieces, Source(**SOURCE)))

    whole = cut(files)
    fewer = [cut(files[:n] + files[n + 1 :]) for n in range(0, 400, 10)]
    redone = [len(new - old) for one in fewer for old, new in ((whole, one), (one, whole))]
    assert redone.count(1) >= 0.85 * len(redone)
    assert max(redone) <= 2


def test_large_files_and_other_formats_stay_out_of_a_series():
    kinds = [("csv", 9)] * 3 + [("csv", 1 << 20)] + [("csv", 9)] * 2 + [("json", 9)] * 2
    files = [Piece((SourceFile(str(n), size, "", None),), k) for n, (k, size) in enumerate(kinds)]
    pieces = in_series(files, Source(**SOURCE))
    assert [len(piece.files) for piece in pieces] == [3, 1, 2, 2]
    assert [isinstance(piece, Series) for piece in pieces] == [True, False, True, True]


@pytest.mark.slow
def test_each_change_redoes_one_shard_and_ends_as_a_clean_build(project):
    fill(project).map(DOUBLE).materialize()
    changes = {
        "added: in/07b.jsonl": lambda: project.write({"in/07b.jsonl": lines([-1])}),
        "changed: in/15.jsonl": lambda: project.write({"in/15.jsonl": lines([-2, -3])}),
        "removed: in/03.jsonl": (project.root / "in/03.jsonl").unlink,
    }
    for reason, change in changes.items():
        change()
        source, mapped = project.materialize().stages
        assert source.reasons == [f"1 file {reason}"]
        assert (source.shards_run, mapped.shards_run) == (1, 1)
    (project.root / "in").rename(project.root / "moved")
    project.configure(source=SOURCE | {"splits": {"train": "moved"}})
    assert [stage.shards_run for stage in project.materialize().stages] == [0, 0]
    assert str(project.open().source_of(21)) == "row 1 of moved/07b.jsonl"
    stepwise = project.open().manifest.id
    shutil.rmtree(project.store)
    project.materialize()
    assert project.open().manifest.id == stepwise


@pytest.mark.slow
def test_a_row_is_traced_through_a_filter_and_past_an_empty_file(project):
    fill(project).write({"in/06.jsonl": "\n", "in/09.jsonl": lines([27.5])})
    report = project.configure(stages=[{"name": "odd", "where": "n % 2 = 1"}]).materialize()
    assert "in/06.jsonl is empty" in report.warnings[0]
    column = project.open().to_arrow()["n"]
    assert column.type == pa.float64()
    assert str(project.open().source_of(column.to_pylist().index(23))) == "row 3 of in/07.jsonl"


@pytest.mark.parametrize(
    ("content", "error"),
    [
        ('{"n": 1}\n{"n": ', r"in/07\.jsonl, line 2: this is not valid JSON"),
        ('{"n": "one"}', r"int64 in in/00\.jsonl and string in in/07\.jsonl"),
    ],
)
def test_a_fault_is_found_in_its_own_file(project, content, error):
    with pytest.raises(DataError, match=error):
        fill(project).write({"in/07.jsonl": content}).materialize()


@pytest.mark.slow
def test_a_stage_that_fails_names_the_file_and_its_row(project):
    fill(project).map(
        "def f(batch):\n    return {'x': [1 / (int(batch['n'][0]) - 22)]}", batch_size=1
    )
    with pytest.raises(StageError, match=r"on row 2 of in/07\.jsonl"):
        project.materialize()


@pytest.mark.slow
def test_cells_are_counted_across_a_series_for_a_warning(project):
    [warning] = fill(project, "csv").write({"in/07.csv": "n\n1\nn/a\n"}).materialize().warnings
    assert "in/07.csv has 'n/a' in row 2" in warning


def test_a_file_that_changes_before_it_is_read_is_named(project, monkeypatch):
    read_whole = series.read_whole

    def late(root, files):
        project.write({"in/07.jsonl": lines([-1])})
        return read_whole(root, files)

    monkeypatch.setattr(series, "read_whole", late)
    with pytest.raises(DataError, match=r"in/07\.jsonl changed during the run"):
        fill(project).materialize()


def test_content_cuts_are_suggested_for_many_small_files(project):
    assert not fill(project).plan().warnings
    [warning] = project.source("in").plan().warnings
    assert "24 small files" in warning
    assert "`source.cuts: content`" in warning


@pytest.mark.slow
def test_small_objects_share_shards_as_files_do(project, s3, s3_prefix):
    local = fill(project).table(), shards(project)
    for file in project.root.glob("in/*"):
        s3.fs.pipe_file(f"{s3_prefix}/{file.name}", file.read_bytes())
    project.configure(source=SOURCE | {"splits": {"train": s3_prefix}})
    assert (project.table(), shards(project)) == local
    assert project.open().source_of(22).file == f"{s3_prefix}/07.jsonl"


def test_a_worker_is_told_the_files_of_its_shard():
    shard = Shard((), "", 4, SeriesOrigin.of([("a", 2), ("empty", 0), ("b", 3)]), first_row=1)
    sent = pickle.loads(pickle.dumps(shard))
    assert name_rows(sent) == "row 2 of a to row 3 of b"
    assert name_rows(sent, 1, 3) == "rows 1 to 2 of b"


@pytest.mark.slow
def test_each_file_of_a_series_gives_the_column_of_its_own_folder(project):
    project.write({f"in/day={n}/part.jsonl": lines([n]) for n in range(8)})
    project.configure(source=SOURCE | {"partitions": True}).materialize()
    (project.root / "in/day=7").rename(project.root / "in/day=9")
    assert list(map(int, project.table()["day"].to_pylist())) == [*range(7), 9]
    assert len(shards(project)) == 1
