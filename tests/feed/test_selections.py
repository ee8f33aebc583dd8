"""A shard of several parts, each under its own selection, is fed as the rows that it stands for."""

import pickle

import numpy as np
import pyarrow as pa
import pytest

from shardline.errors import DataError, StoreError
from shardline.feed import Feed, Shards
from shardline.formats.arrays import from_numpy
from tests.store.composed import DOUBLE, STAGES, WHERE, compose
from tests.store.damage import flip

COUNT = 40
PAIRS = pa.list_(pa.int16(), 2)
STORED = pa.table(
    {
        "id": range(COUNT),
        "flag": [i % 3 == 0 for i in range(COUNT)],
        "text": [None if i % 7 == 0 else "t" * i for i in range(COUNT)],
        "ids": [[i] * (i % 5) for i in range(COUNT)],
        "words": [[str(i)] * (i % 3) for i in range(COUNT)],
        "image": from_numpy(np.arange(COUNT * 6).reshape(COUNT, 2, 3)),
        "grid": pa.array([[[i, 1], [2, i]] for i in range(COUNT)], pa.list_(PAIRS, 2)),
        "frames": pa.array([[[i, 1]] * (i % 4) for i in range(COUNT)], pa.list_(PAIRS)),
    }
)
NULLS = [
    pa.array([1, None, 3]),
    pa.array([True, None, False]),
    pa.array([[1], None, [3, 4]]),
    pa.array([[1], [2, None], [3, 4]]),
    pa.array([["a"], None, ["b"]]),
    pa.array([[1, 2], None, [3, 4]], PAIRS),
    pa.array([[[1, 2]], [None], [[3, 4]]], pa.list_(PAIRS)),
    pa.array([[[1, 2]], [[None, 2]], [[3, 4]]], pa.list_(PAIRS, 1)),
    pa.ExtensionArray.from_storage(
        pa.fixed_shape_tensor(pa.int16(), [2, 1]), pa.array([[1, 2], None, [3, 4]], PAIRS)
    ),
]


def listed(batches):
    return [{name: np.asarray(v).tolist() for name, v in batch.items()} for batch in batches]


def selected(array, rows):
    table = pa.table({"x": array})
    return Shards(table.schema, [len(rows)], lambda _: [(table, np.array(rows))], "digest")


@pytest.mark.parametrize(
    "options",
    [{}, {"shuffle": False}, {"window": 16}, {"shards_at_once": 1}, {"bucket_by": "text"}],
    ids=str,
)
def test_batches_are_those_of_the_selected_rows(feed_of, options):
    rng, halves = np.random.default_rng(0), (STORED.schema.names[:4], STORED.schema.names[4:])
    shared = rng.permutation(COUNT)[:9]
    picks = [(None, rng.integers(COUNT, size=COUNT)), (shared, shared), (None, None)]
    picks.append((np.arange(0, COUNT, 2), rng.integers(COUNT, size=COUNT // 2)))
    parts = [[*zip(map(STORED.select, halves), pair, strict=True)] for pair in picks]
    copies = [
        {n: t[n] if rows is None else t[n].take(rows) for t, rows in own for n in t.schema.names}
        for own in parts
    ]
    counts = [len(copy["id"]) for copy in copies]
    options = {"batch_size": 8, "drop_remainder": False, "masks": True} | options
    feed = Feed(Shards(STORED.schema, counts, parts.__getitem__, "digest"), **options)
    whole = feed_of(pa.concat_tables(map(pa.table, copies)), np.cumsum(counts)[:-1], **options)
    assert listed(feed.epoch(1)) == listed(whole.epoch(1))


def test_collate_gets_the_selected_rows_of_a_column_that_makes_no_array():
    shards = selected(pa.array([{"a": 0}, {"a": 1}, {"a": 2}]), [2, 0, 2])
    feed = Feed(shards, batch_size=3, shuffle=False, collate=lambda b: {"x": np.array(b["x"])})
    assert listed(feed.epoch()) == [{"x": [{"a": 2}, {"a": 0}, {"a": 2}]}]


@pytest.mark.parametrize("window", [None, 2])
@pytest.mark.parametrize("array", NULLS, ids=lambda array: str(array.type))
def test_a_null_is_refused_only_in_a_selected_row(feed_of, array, window):
    options = {"batch_size": 2, "shuffle": False, "window": window}
    expected = feed_of({"x": pa.concat_arrays([array[2:], array[:1]])}, **options)
    assert listed(Feed(selected(array, [2, 0]), **options).epoch()) == listed(expected.epoch())
    with pytest.raises(DataError, match="'x' has nulls in shard 0"):
        list(Feed(selected(array, [2, 1]), **options).epoch())


@pytest.mark.parametrize("row", [-1, 3])
def test_a_row_number_outside_the_part_is_refused_and_not_followed(row):
    with pytest.raises(StoreError, match="selects rows that it lacks"):
        list(Feed(selected(pa.array([1, 2, 3]), [row]), batch_size=1).epoch())


@pytest.mark.parametrize("kind", STAGES)
def test_a_pickled_feed_of_any_stage_gives_its_rows(project, kind):
    data = compose(project, kind)
    next((feed := data.feed(len(data), shuffle=False)).epoch())
    assert listed(pickle.loads(pickle.dumps(feed)).epoch()) == [data.to_arrow().to_pydict()]


def test_the_rows_behind_a_filter_are_not_copied(project):
    project.data([{"v": v, "text": "t" * 1000} for v in range(300)])
    project.configure(stages=[WHERE]).materialize()
    feed, before = project.open().feed(10, prefetch=0), pa.total_allocated_bytes()
    assert len(list(feed.epoch())) == 20
    assert pa.total_allocated_bytes() - before < 10_000


@pytest.mark.parametrize("shuffle", [True, False])
def test_a_blob_that_holds_none_of_the_feeds_columns_is_not_read(project, shuffle):
    data = compose(project, stages=[DOUBLE, WHERE])
    flip(path := project.store / data.manifest.shards[0].place("text")[0].blob.path)
    [batch] = data.feed(len(data), columns=["w"], shuffle=shuffle).epoch()
    assert sorted(batch["w"]) == [2 * v for v in range(24) if v % 3]
    with pytest.raises(StoreError, match=f"{path.name} is damaged"):
        next(data.feed(2, columns=["w"], bucket_by="text", shuffle=shuffle).epoch())
