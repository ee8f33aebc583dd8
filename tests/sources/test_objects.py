import gzip
import io

import numpy as np
import pyarrow as pa
import pyarrow.feather
import pyarrow.parquet as pq
import pytest

import shardline
from shardline.config.source import Source
from shardline.errors import ConfigError, DataError
from shardline.sources import agree, discover, read, survey
from shardline.sources.finding.objects import fetch_objects
from shardline.store.backends.bucket import Bucket

NAMES = [
    *("a.csv", "b.csv", "b[1].csv", ".hidden.csv", "_SUCCESS", "2024/c d+é.csv", "2024/x/e.csv"),
    *("2025/f.csv", ".git/g.csv", "_old/h.csv"),
]


@pytest.fixture
def upload(s3, s3_prefix, tmp_path):
    """Copies all that is in `tmp_path` to the prefix."""

    def upload(files=()):
        for name in files:
            (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / name).write_bytes(files[name])
        for file in filter(lambda path: path.is_file(), tmp_path.rglob("*")):
            s3.fs.pipe_file(f"{s3_prefix}/{file.relative_to(tmp_path)}", file.read_bytes())

    return upload


def load(root, entry, **options):
    source = Source(splits={"train": entry}, **options)
    pieces = discover(root, source, "train")
    schema = agree({"train": [(p, survey(root, p, source)) for p in pieces]}, source)["train"]
    return pa.concat_tables(t for piece in pieces for t in read(root, piece, source, schema))


def test_paths_globs_and_folders_list_what_they_would_locally(upload, s3_prefix, tmp_path):
    upload(dict.fromkeys(NAMES, b"v\n1\n"))
    for entry in ("a.csv", "b[1].csv", "*.csv", "**/*.csv", "202?", "2024", "2024/", "**", "*/x"):
        here, there = (
            [piece.name for piece in found] + found.passed_over
            for e in (entry, f"{s3_prefix}/{entry}")
            for found in [discover(tmp_path, Source(splits={"train": e}), "train")]
        )
        assert there == [f"{s3_prefix}/{name}" for name in here], entry
    for entry in ("a", "20", "*.tsv"):
        with pytest.raises(ConfigError, match="matches no files"):
            load(tmp_path, f"{s3_prefix}/{entry}")


def test_every_format_gives_the_rows_that_it_gives_locally(upload, s3_prefix, tmp_path):
    import datasets

    numbers = np.random.default_rng(0).integers(0, 2**40, 50_000)
    table = pa.table({"a": numbers, "b": numbers[::-1]})
    pq.write_table(table, tmp_path / "t.parquet", row_group_size=20_000)
    pyarrow.feather.write_feather(table, tmp_path / "t.feather")
    shardline.write_tfrecord(table[:100], tmp_path / "t.tfrecord")
    np.savez(tmp_path / "t.npz", a=numbers, b=numbers[::-1])
    np.save(tmp_path / "t.npy", numbers)
    datasets.DatasetDict(train=datasets.Dataset(table[:9])).save_to_disk(tmp_path / "saved")
    text = "v\n" + "\n".join(map(str, numbers))
    upload(
        {
            "t.csv": text.encode(),
            "t.tsv.gz": gzip.compress(text.encode()),
            "t.jsonl": b'{"v": 1}\n',
            "t.json": b'[{"v": 1}]',
            "t.txt": b"one\ntwo\n",
            "images/cat/1.png": b"cat",
            "images/dog/2.png": b"dog",
            "audio/owl/1.wav": b"owl",
            "audio/jay/_2.mp3": b"jay",
        }
    )
    for entry in [*(path.name for path in tmp_path.iterdir()), "images/*/*.png"]:
        assert load(tmp_path, f"{s3_prefix}/{entry}") == load(tmp_path, entry), entry


def test_an_object_is_known_by_its_version_and_not_its_name(upload, s3_prefix, tmp_path):
    upload({"a.csv": b"v\n1\n", "b.csv": b"v\n1\n", "c.csv": b"v\n2\n"})
    a, b, c = discover(tmp_path, Source(splits={"train": s3_prefix}), "train")
    assert a.digest == b.digest != c.digest


def as_parquet(value):
    pq.write_table(pa.table({"v": [value]}), file := io.BytesIO())
    return file.getvalue()


@pytest.mark.parametrize(
    ("name", "encode"),
    [
        ("a.csv", lambda value: b"v\n%d\n" % value),
        ("a.csv.gz", lambda value: gzip.compress(b"v\n%d\n" % value)),
        ("a.parquet", as_parquet),
    ],
)
def test_an_object_that_changed_since_it_was_listed(upload, s3_prefix, tmp_path, name, encode):
    upload({name: encode(1)})
    source = Source(splits={"train": s3_prefix})
    [piece] = discover(tmp_path, source, "train")
    upload({name: encode(2)})
    with pytest.raises(DataError, match=f"{name} changed during the run"):
        survey(tmp_path, piece, source)


def test_an_object_that_changes_while_it_is_read(upload, s3_prefix, tmp_path, small_blocks):
    upload({"a.txt": b"old\n" * 200_000})
    source = Source(splits={"train": s3_prefix})
    [piece] = discover(tmp_path, source, "train")
    tables = read(tmp_path, piece, source, pa.schema({"text": pa.string()}))
    next(tables)
    upload({"a.txt": b"new\n" * 200_000})
    with pytest.raises(DataError, match="changed during the run"):
        list(tables)


def test_a_plan_reads_no_data_and_a_run_only_new_objects(project, s3, s3_prefix, monkeypatch):
    s3.fs.pipe_file(f"{s3_prefix}/in/a.csv", b"v\n1\n")
    project.configure(source={"splits": {"train": f"{s3_prefix}/in/*.csv"}}).materialize()
    s3.fs.pipe_file(f"{s3_prefix}/in/b.csv", b"v\n2\n")
    with monkeypatch.context() as patch:
        patch.delattr(Bucket, "ranges")
        [stage] = project.plan().stages
    assert (stage.shards_run, stage.shards_reused) == (1, 1)
    assert project.rows() == [{"v": 1}, {"v": 2}]


def test_a_declared_file_or_folder_is_fetched_once_for_each_version(upload, s3_prefix):
    upload({"model/vocab.txt": b"one", "model/sub/.config": b"two"})
    file, folder = map(fetch_objects, (f"{s3_prefix}/model/vocab.txt", f"{s3_prefix}/model"))
    assert (file.name, file.read_bytes()) == ("vocab.txt", b"one")
    assert (folder / "sub/.config").read_bytes() == b"two"
    assert fetch_objects(f"{s3_prefix}/model/") == folder

    upload({"model/vocab.txt": b"new"})
    assert fetch_objects(f"{s3_prefix}/model/vocab.txt").read_bytes() == b"new"
    assert file.read_bytes() == b"one"
    with pytest.raises(ConfigError, match="does not exist"):
        fetch_objects(f"{s3_prefix}/mod")


def test_a_stage_reruns_when_a_declared_object_changes(project, s3, s3_prefix):
    code = "def f(batch, word): return {'w': [open(word).read()]}"
    project.data([{"v": 1}]).map(code, files={"word": f"{s3_prefix}/word.txt"})
    for word in ("old", "new"):
        s3.fs.pipe_file(f"{s3_prefix}/word.txt", word.encode())
        assert project.rows() == [{"v": 1, "w": word}]
