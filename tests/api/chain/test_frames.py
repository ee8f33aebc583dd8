import gc as python_gc
import io
from datetime import date, datetime

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

import shardline
from shardline import ConfigError, DataError, ShardlineError
from shardline.api.gc import gc
from shardline.api.verify import repair, verify
from shardline.inspection.preview import preview
from tests.projects import ran


def columns(chain, split=None):
    return chain.dataset(split).to_arrow().to_pydict()


def numbers(count=40):
    return pd.DataFrame({"n": np.arange(count), "text": [f"row {n}" for n in range(count)]})


def test_the_same_rows_rerun_nothing_and_an_edited_row_redoes_one_shard(project, read):
    def chain(frame):
        return read(frame, shard_rows=10).where("text like 'row%'")

    frame = numbers()
    assert ran(chain(frame).plan()) == {"source": 4, "where": 4}
    assert not project.store.exists()
    chain(frame).run()

    assert ran(chain(numbers()).run()) == ran(chain(pa.table(frame)).run()) == {}
    frame.loc[25, "text"] = "row edited"
    assert ran(chain(frame).run()) == {"source": 1, "where": 1}


def test_content_cuts_keep_the_shards_after_a_deleted_row(read):
    frame = numbers(400)
    first = read(frame, shard_rows=40, cuts="content").run()

    report = read(frame.drop(3), shard_rows=40, cuts="content").run()

    assert ran(report)["source"] <= 2 < 10 <= ran(first)["source"]


def test_rows_are_read_as_they_were_at_the_call(read):
    values = np.array([1, 2])
    chain = read(pa.table({"n": values}))
    values[0] = 9

    assert columns(chain) == {"n": [1, 2]}


def test_each_split_is_a_frame_or_a_path(project, read):
    project.data([{"n": 7}])
    chain = read({"train": [numbers(1), numbers(2)], "test": "in/*.jsonl"}, columns="n")

    assert (columns(chain), columns(chain, "test")) == ({"n": [0, 0, 1]}, {"n": [7]})
    assert next(iter(preview(chain))).rows == 3


def test_an_empty_frame_keeps_its_columns(read):
    assert columns(read(numbers()[:0])) == {"n": [], "text": []}


@pytest.mark.parametrize(
    ("index", "kept"),
    [
        (pd.Index([7, 3]), {}),
        (pd.Index([7, 3], name="id"), {"id": [7, 3]}),
        (pd.RangeIndex(2, name="id"), {"id": [0, 1]}),
        (pd.Index([1, 2], name="n"), {}),
        (pd.RangeIndex(1, 3, name="n"), {}),
        (pd.Index(["a", "b"]), {"index": ["a", "b"]}),
        (pd.date_range("2024", periods=2), {"index": [datetime(2024, 1, d) for d in (1, 2)]}),
        (
            pd.MultiIndex.from_arrays([["a", "b"], [5, 6]], names=["k", None]),
            {"k": ["a", "b"], "level_1": [5, 6]},
        ),
    ],
)
def test_an_index_that_means_something_becomes_columns(read, index, kept):
    assert columns(read(pd.DataFrame({"n": [1, 2]}, index))) == {**kept, "n": [1, 2]}


def test_categories_are_their_values_and_what_is_missing_is_null(read):
    frame = pd.DataFrame(
        {
            "kind": pd.Categorical(["b", None], categories=["z", "b"]),
            "text": pd.Series(["a", np.nan], dtype=object),
            "id": pd.array([2**60 + 1, None], "Int64"),
            "x": pd.arrays.SparseArray([0.5, np.nan]),
            0: [[1, 2], None],
        }
    )
    firsts = {"kind": "b", "text": "a", "id": 2**60 + 1, "x": 0.5, "0": [1, 2]}

    assert columns(read(frame)) == {name: [first, None] for name, first in firsts.items()}


@pytest.mark.parametrize(
    "values",
    [
        [1, "a"],
        ["a", b"b"],
        [True, 2.5],
        [date(2024, 1, 1), datetime(2024, 1, 1, 5)],
        pd.Categorical(["a", b"b"]),
        pd.period_range("2024", periods=2, freq="M"),
        pd.cut([1, 2], 2),
        [1j, 2j],
    ],
)
def test_a_column_that_would_change_is_refused_unless_it_is_left_out(read, values):
    frame = pd.DataFrame({"n": [1, 2], "odd": values})

    with pytest.raises(DataError, match="column 'odd'"):
        read(frame)
    assert columns(read(frame, columns="n")) == {"n": [1, 2]}


@pytest.mark.parametrize(
    ("frame", "message"),
    [
        (pd.DataFrame([[1, 2]], columns=["a", "a"]), "2 columns are named 'a'"),
        (pd.DataFrame({("a", "b"): [1]}), "columns with text"),
        (pd.DataFrame({"n": [1]}, pd.Index([5], name="n")), "both named 'n'"),
        (pd.DataFrame(), "no columns"),
        (pd.Series([1]), "one column"),
        (pa.table(pd.DataFrame({"p": pd.period_range("2024", periods=1)})), "periods"),
    ],
)
def test_a_frame_that_is_no_table_is_refused(read, frame, message):
    with pytest.raises(DataError, match=message):
        read(frame)


def test_a_chain_stores_again_the_rows_that_gc_removed(read):
    old, new = read(numbers(2)), read(numbers(3))
    old.run()
    new.run()

    assert gc(new, keep=1, unfinished_days=0).by_folder["blobs"].files == 1

    assert verify(new).ok
    assert ran(new.plan()) == {}
    assert columns(old)["n"] == [0, 1]


def test_a_config_outlives_its_chain_for_as_long_as_the_store_has_its_rows(read, request):
    python_gc.freeze()  # or each collection walks all that earlier tests imported
    request.addfinalizer(python_gc.unfreeze)
    config = read(numbers(5)).config
    python_gc.collect()
    with pytest.raises(ShardlineError, match="given in memory"):
        shardline.plan(config)

    read(numbers(5)).run()
    python_gc.collect()
    gc(config, keep=1, unfinished_days=0)

    assert (
        shardline.materialize(config, {"source.columns": ["n"]}, force="source").stages[0].rows == 5
    )


def test_damaged_rows_are_repaired_from_the_chain(project, read):
    chain = read(numbers(2))
    chain.run()
    [blob] = project.store.glob("blobs/*/*")
    blob.chmod(0o600)
    blob.write_bytes(blob.read_bytes()[::-1])

    repair(chain)

    assert columns(chain)["n"] == [0, 1]


def test_frames_reach_ray(read, ray_address):
    chain = read(numbers(), shard_rows=10, cluster=ray_address).where("n % 20 = 0")

    assert columns(chain)["n"] == [0, 20]


@pytest.mark.slow
class TestDatasets:
    @pytest.fixture
    def labelled(self):
        import datasets

        rows = datasets.Dataset.from_dict({"n": range(6), "label": ["no", "yes"] * 3})
        return rows.class_encode_column("label")

    def test_rows_come_as_shuffled_and_selected(self, read, labelled):
        rows = labelled.shuffle(seed=1).select([4, 0, 0, 2]).filter(lambda row: row["n"] != 9)
        chain = read({"train": rows, "test": labelled.select([])})

        assert columns(chain) == rows[:]
        assert columns(chain, "test") == {"n": [], "label": []}
        assert chain.where("n > 0").class_names == {"label": ["no", "yes"]}

    def test_a_format_picks_columns_and_a_transform_is_refused(self, read, labelled):
        assert columns(read(labelled.with_format("numpy", ["n"]))) == {"n": [*range(6)]}
        with pytest.raises(DataError, match="has a transform"):
            read(labelled.with_transform(lambda batch: batch))

    def test_classes_that_are_numbered_differently_are_refused(self, read, labelled):
        other = labelled.align_labels_with_mapping({"yes": 0, "no": 1}, "label")

        with pytest.raises(ConfigError, match="classes of 'label' differently"):
            read({"train": labelled, "test": other})
        with pytest.raises(ConfigError, match="classes of 'label' differently"):
            read(labelled).concat(read(other))

    def test_an_image_holds_its_bytes_and_not_just_a_path(self, project, read):
        import datasets
        from PIL import Image

        Image.new("L", (2, 2), 7).save(path := project.root / "a.png")
        rows = datasets.Dataset.from_dict({"image": [str(path)]})
        chain = read(rows.cast_column("image", datasets.Image()))
        path.unlink()

        [image] = columns(chain)["image"]
        assert Image.open(io.BytesIO(image["bytes"])).getpixel((0, 0)) == 7
