import weakref

import numpy as np
import psutil
import pyarrow as pa
import pytest

from shardline.errors import StoreError
from shardline.feed import Feed, Shards

SCHEMA = pa.schema({"id": pa.int64(), "x": pa.list_(pa.int64())})


@pytest.fixture
def on_disk(tmp_path):
    """300 mapped shards of 40 rows, and the list of the shards loaded so far."""
    for index in range(300):
        ids = range(index * 40, index * 40 + 40)
        with pa.ipc.new_file(tmp_path / str(index), SCHEMA) as writer:
            writer.write_table(pa.table([ids, [[i] * (1 + i % 3) for i in ids]], schema=SCHEMA))
    loads = []

    def load(index):
        loads.append(index)
        with pa.memory_map(str(tmp_path / str(index))) as file:
            return pa.ipc.open_file(file).read_all()

    return Shards(SCHEMA, [40] * 300, load, "digest"), loads


def test_each_shard_is_mapped_once_and_holds_no_descriptor(on_disk):
    shards, loads = on_disk
    feed, before = Feed(shards), psutil.Process().num_fds()
    for epoch in range(2):
        assert all((batch["x"][:, 0] == batch["id"]).all() for batch in feed.epoch(epoch))
    assert sorted(loads) == list(range(300))
    assert psutil.Process().num_fds() < before + 10


def test_steps_before_the_start_are_not_read(on_disk):
    shards, loads = on_disk
    list(Feed(shards, batch_size=40, shuffle=False).epoch(start_step=298))
    assert loads == [298, 299]


def test_past_the_limit_on_maps_shards_are_mapped_again_under_two_readers(on_disk, monkeypatch):
    monkeypatch.setattr("shardline.feed.gather.locator.MAX_MAPPED", 100)
    monkeypatch.setattr("shardline.feed.passes.blocks.BLOCK_ROWS", 50)
    shards, loads = on_disk
    feed = Feed(shards, batch_size=25)
    for pair in zip(feed.epoch(0, 450), feed.epoch(1, 450), strict=True):
        assert all((batch["x"][:, 0] == batch["id"]).all() for batch in pair)
    assert len(loads) > 2 * 300


def watched(count, rows):
    """Shards, and a log of (call, indices, the other shards that the feed then still held)."""
    held, log = weakref.WeakValueDictionary(), []

    def load(index):
        log.append(("load", [index], set(held)))
        ids = held[index] = np.arange(index * rows, (index + 1) * rows)
        return pa.table({"id": ids})

    def expect(indices):
        log.append(("expect", indices, set(held)))

    return Shards(pa.schema({"id": pa.int64()}), [rows] * count, load, "digest", expect), log


@pytest.mark.parametrize("prefetch", [None, 0])
def test_a_window_is_read_in_storage_order_with_one_shard_mapped_at_a_time(prefetch):
    shards, log = watched(20, 500)
    list(Feed(shards, batch_size=50, window=2000, prefetch=prefetch).epoch())
    assert [indices[0] for call, indices, _ in log if call == "load"] == [*range(20)] * 5
    assert not any(held for *_, held in log)


@pytest.mark.parametrize("window", [None, 64])
@pytest.mark.parametrize("rows", [3, 50])
def test_shards_at_once_are_announced_before_use_and_let_go_after(window, rows):
    shards, log = watched(20, rows)
    feed = Feed(shards, batch_size=16, shards_at_once=3, window=window)
    list(feed.repeat(2 * len(feed), start=1))
    announced = []
    for call, indices, held in log:
        if call == "expect":
            announced = indices
            assert len(announced) <= (6 if rows == 50 else 12)
        assert held | set(indices) <= set(announced)
    assert len({indices[0] for call, indices, _ in log if call == "load"}) > 15


def test_buffers_at_odd_addresses_are_read_rightly(feed_of):
    def odd(values, dtype):
        return pa.py_buffer(b"\0" + np.array(values, dtype).tobytes())[1:]

    ids = pa.Array.from_buffers(pa.int64(), 2, [None, odd([5, 6], np.int64)])
    x = pa.Array.from_buffers(SCHEMA.types[1], 2, [None, odd([0, 0, 2], np.int32)], children=[ids])
    [batch] = feed_of({"id": ids, "x": x}, batch_size=2, shuffle=False).epoch()
    assert (batch["id"].tolist(), batch["x"].tolist()) == ([5, 6], [[0, 0], [5, 6]])


@pytest.mark.parametrize("found", [{"id": [1]}, {"id": [1.0, 2.0]}])
def test_a_shard_unlike_its_description_is_refused(found):
    shards = Shards(pa.schema({"id": pa.int64()}), [2], lambda _: pa.table(found), "digest")
    with pytest.raises(StoreError, match="shard 0 should hold 2 rows of"):
        list(Feed(shards, batch_size=1).epoch())


@pytest.mark.parametrize("kind", ["list", "text"])
@pytest.mark.parametrize("window", [None, 2])
def test_damaged_offsets_are_refused_and_not_followed(feed_of, kind, window):
    offsets = np.array([0, 1, 2], np.int32)
    if kind == "list":
        array = pa.ListArray.from_arrays(offsets, [1, 2])
    else:
        array = pa.StringArray.from_buffers(2, pa.py_buffer(offsets), pa.py_buffer(b"ab"))
    offsets[1] = 2**30
    with pytest.raises(StoreError, match="damaged in column 'x'"):
        list(feed_of({"x": array}, batch_size=2, window=window).epoch())
