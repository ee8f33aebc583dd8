"""An export reads the same in pandas, DuckDB and `datasets`, and costs nobody a file."""

import io
import json
from decimal import Decimal

import duckdb
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from markdown_it import MarkdownIt
from PIL import Image

import shardline
from shardline.formats.arrays import from_numpy
from shardline.formats.portable import portable_table
from shardline.inspection.export import parquet

ODD = "a|b\n---\n<script>`x` [l](http://x) \x85é😀: #"
LABELS = {"name": "ids", "fit": "shardline.transforms.text:LabelIds", "args": {"column": "kind"}}
STEPS = """
    from shardline.transforms.text import encode_labels

    def encode(batch, ids):
        return encode_labels(batch, ids)

    def flip(batch):
        return {"label": [1 - label for label in batch["label"]]}
"""


@pytest.fixture
def out(tmp_path):
    return tmp_path / "out"


@pytest.fixture
def load(out, tmp_path):
    import datasets

    return lambda *config: datasets.load_dataset(str(out), *config, cache_dir=tmp_path / "cache")


def from_tables(project, **splits):
    for split, columns in splits.items():
        pq.write_table(pa.table(columns), project.root / f"{split}.parquet")
    return project.configure(source={"splits": {split: f"{split}.parquet" for split in splits}})


def exported(project, out, **options):
    project.materialize()
    return shardline.export(project.config, out, **options)


def files(folder):
    found = (path for path in folder.rglob("*") if path.is_file())
    return {str(path.relative_to(folder)): path.read_bytes() for path in found}


@pytest.mark.slow
def test_three_readers_get_the_rows_with_their_shapes(project, out, load):
    import pandas as pd

    pixels = np.arange(18, dtype=np.float32).reshape(3, 2, 3)
    tensor = from_numpy(pixels).take(pa.array([0, None, 2]))
    from_tables(project, train={"id": [0, 1, 2], "x": tensor, ODD: [[1], [], None]}).materialize()
    done = json.loads(project.forked("export", project.config, out, "--json").stdout)
    assert done["splits"]["train"]["files"] == ["train/part-00000-of-00001.parquet"]

    wanted = [pixels[0].tolist(), None, pixels[2].tolist()]
    assert load()["train"][:] == {"id": [0, 1, 2], "x": wanted, ODD: [[1], [], None]}
    assert load()["train"].with_format("numpy")[2]["x"].shape == (2, 3)
    assert [x for (x,) in duckdb.sql(f"select x from '{out}/*/*.parquet'").fetchall()] == wanted
    assert np.stack(pd.read_parquet(out / "train").x[2]).tolist() == wanted[2]
    body = (out / "README.md").read_text().split("\n---\n", 1)[1]
    html = MarkdownIt("commonmark").enable("table").render(body)
    assert "&lt;float tensor 2×3&gt;" in html
    assert ("&lt;script&gt;" in html, "<script" in html, "<a " in html) == (True, False, False)


def test_types_that_datasets_lacks_are_converted_at_any_depth():
    import datasets

    tensor = from_numpy(np.arange(12).reshape(3, 2, 2))
    columns = {
        "s": pa.StructArray.from_arrays([tensor], ["t"], mask=pa.array([False, True, False])),
        "l": pa.ListArray.from_arrays([0, 2, 2, 3], tensor, mask=pa.array([False, True, False])),
        "m": pa.array([[], None, [("k", 1)]], pa.map_(pa.string(), pa.int8())),
        "d": pa.array([None, None, Decimal("1.5")], pa.decimal32(3, 1)),
    }
    last = [[8, 9], [10, 11]]
    assert datasets.Dataset(portable_table(pa.table(columns)[1:])).to_list() == [
        dict.fromkeys(columns),
        {"s": {"t": last}, "l": [last], "m": [{"key": "k", "value": 1}], "d": Decimal("1.5")},
    ]


def test_class_names_and_images_survive(project, out, load):
    Image.new("RGB", (3, 2)).save(png := io.BytesIO(), "PNG")
    images = [None, png.getvalue()]
    held = [None, {"bytes": png.getvalue(), "path": "a.png"}]
    columns = {"kind": ["yes", ODD], "image": images, "held": held, "raw": [b"a", b"b"]}
    stages = [
        LABELS,
        {"name": "encode", "map": "steps:encode", "uses": ["ids"]},
        {"name": "some", "where": "kind != 'yes'"},
    ]
    from_tables(project, train=columns).write({"steps.py": STEPS}).configure(stages=stages)
    exported(project, out)
    rows = load()["train"]
    assert rows.features["label"].names == [ODD, "yes"]
    assert (rows[0]["image"].size, rows[0]["held"].size, rows[0]["raw"]) == ((3, 2), (3, 2), b"b")

    exported(project.configure(stages=[*stages, {"name": "flip", "map": "steps:flip"}]), out)
    assert not hasattr(load()["train"].features["label"], "names")
    shardline.export(project.config, out, stage="encode")
    assert load()["train"].features["label"].int2str(1) == "yes"


def test_a_chain_passes_on_the_class_names_that_it_read(project, out, load):
    import datasets

    rows = datasets.Dataset.from_dict({"y": ["b", "a"]}).class_encode_column("y")
    chain = shardline.read(rows, store=project.store, cluster="inline").where("y > 0")
    shardline.materialize(chain)
    shardline.export(chain, out)
    assert load()["train"].features["y"].int2str(load()["train"][0]["y"]) == "b"


def test_empty_unlike_and_oddly_named_splits_load(project, out, load):
    splits = {name: {"n": [n]} for n, name in enumerate(["a-b", "a_b", "all", "none"])}
    from_tables(project, **splits).configure(stages=[{"name": "few", "where": "n < 3"}])
    assert len(exported(project, out).warnings) == 3
    loaded = {split: rows[:]["n"] for split, rows in load().items()}
    assert loaded == {"a_b_": [0], "a_b": [1], "all_": [2]}
    assert pq.read_table(out / "none").to_pydict() == {"n": []}

    project.write({"steps.py": "def f(batch, name, value):\n    return {name: [value]}\n"})
    from_tables(project, train={"n": [1]}, test={"n": [2]})
    stage = {"name": "m", "map": "steps:f", "splits": ["train"]}
    exported(project.configure(stages=[stage | {"args": {"name": "y", "value": 5}}]), out)
    assert load()["test"][0] == {"n": 2, "y": None}
    exported(project.configure(stages=[stage | {"args": {"name": "n", "value": "x"}}]), out)
    assert (load("train")["train"][0], load("test")["test"][0]) == ({"n": "x"}, {"n": 2})


def test_a_column_with_a_name_that_datasets_uses_loads(project, out, load):
    assert "_type" in exported(project.data([{"_type": "a"}]), out).warnings[0]
    assert load()["train"][0] == {"_type": "a"}


def test_an_export_replaces_the_last_and_nothing_else(project, out, monkeypatch):
    monkeypatch.setattr(parquet, "PART_BYTES", 1)
    first = exported(project.data([{"n": 0}], [{"n": 1}]), out)
    assert len(first.splits["train"].files) == 2
    (out / "notes.txt").write_text("mine")
    exported(from_tables(project, test={"n": [5]}), out)
    assert {path.name for path in out.glob("[!.]*")} == {"README.md", "notes.txt", "test"}

    shardline.export(project.config, out, version=first.version)
    assert pq.read_table(out / "train").to_pydict() == {"n": [0, 1]}
    for own in ("README.md", "train/mine.parquet"):
        (out / own).write_text("mine")
        before = files(out)
        with pytest.raises(shardline.ConfigError, match=f"{own} is in the way"):
            shardline.export(project.config, out, version=first.version)
        assert files(out) == before
        (out / own).unlink()


def test_an_interrupted_export_leaves_the_last_or_is_mended_by_the_next(project, out, monkeypatch):
    def stop(*_):
        raise KeyboardInterrupt

    exported(project.data([{"n": 0}]), out)
    before = files(out)
    with monkeypatch.context() as patch:
        patch.setattr(parquet, "read_shard", stop)
        with pytest.raises(KeyboardInterrupt):
            exported(project.data([{"n": 1}]), out)
    assert files(out) == before

    with monkeypatch.context() as patch:
        patch.setattr(type(out), "rmdir", stop)  # the files are in place, the ledger is not
        with pytest.raises(KeyboardInterrupt):
            shardline.export(project.config, out)
    exported(project.data([{"n": 2}]), out)
    assert (files(out).keys(), pq.read_table(out / "train")[0][0].as_py()) == (before.keys(), 2)


def test_what_cannot_be_exported_is_refused_before_a_file_is_written(project, out):
    project.data([{"n": 0}]).map("def f(batch):\n    return {'hollow': [{}]}\n")
    with pytest.raises(shardline.StaleError):
        shardline.export(project.config, out)
    with pytest.raises(shardline.DataError, match=r"'hollow' is struct<>"):
        exported(project, out)
    with pytest.raises(shardline.ConfigError, match="These do: source, m"):
        shardline.export(project.config, out, stage="n")
    assert not out.exists()


def test_load_dataset_gives_a_new_export_and_not_its_cache_of_the_last(project, out, load):
    for value in (1, 2):
        project.data([{"v": value}]).materialize()
        shardline.export(project.config, out)
        assert load()["train"].to_dict() == {"v": [value]}
