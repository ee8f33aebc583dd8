import pickle

import pytest

from shardline.errors import ConfigError
from shardline.store.backends.cache import Cache
from tests.feed.test_processes import in_a_fork, values
from tests.store.composed import DOUBLE, WHERE, compose
from tests.store.damage import flip
from tests.waiting import wait_until

SHARDS, ROWS = 12, 20


@pytest.fixture
def data(project, s3_prefix):
    project.data([{"v": number} for number in range(SHARDS * ROWS)])
    source = {**project.settings["source"], "shard_rows": ROWS}
    project.configure(store=s3_prefix, source=source, export=["tfrecord"]).materialize()
    return project.open()


@pytest.fixture
def room_for(data, monkeypatch, tmp_path):
    def room_for(shards):
        size = data.manifest.shards[0].blob.size
        monkeypatch.setenv("SHARDLINE_CACHE_DIR", str(tmp_path / f"cache-{shards}"))
        monkeypatch.setenv("SHARDLINE_CACHE_BYTES", str(shards * size))

    return room_for


def copies(pattern="*.arrow*"):
    return len(list(Cache.here().folder.glob(pattern)))


def test_a_feed_reads_more_than_the_cache_holds_and_fetches_ahead(data, room_for):
    room_for(5)
    batches = data.feed(10, shards_at_once=2, prefetch=0).epoch(0)
    next(batches)
    wait_until(lambda: copies("*.arrow") == 4)
    del batches

    for shuffle in (True, False):
        seen, feed = [], data.feed(10, shards_at_once=2, shuffle=shuffle)
        for batch in feed.repeat(2 * feed.steps):
            seen += batch["v"].tolist()
            assert copies() <= 5
        assert sorted(seen) == sorted([*range(SHARDS * ROWS)] * 2)
    assert seen == [*range(SHARDS * ROWS)] * 2
    assert data.to_arrow()["v"].to_pylist() == list(range(SHARDS * ROWS))


def test_a_damaged_copy_is_fetched_again(data, room_for):
    room_for(SHARDS)
    flip(data.store.local(data.manifest.shards[0].blob))
    assert data.to_arrow()["v"].to_pylist() == list(range(SHARDS * ROWS))


def test_a_forked_child_goes_on_with_an_epoch(data, room_for):
    room_for(SHARDS)
    feed = pickle.loads(pickle.dumps(data.feed(10, shards_at_once=2)))
    next(batches := feed.epoch())
    assert in_a_fork(lambda: values(batches)) == values(batches)


def test_a_feed_that_cannot_fit_is_refused(data, room_for):
    room_for(5)
    with pytest.raises(ConfigError, match="Set `shards_at_once`"):
        data.feed(10)
    with pytest.raises(ConfigError, match="Lower `shards_at_once`"):
        data.feed(10, shards_at_once=3)
    with pytest.raises(ConfigError, match=r"all needed at once.*`shards_at_once`"):
        data.tfrecord_feed(10)
    assert copies() == 0
    room_for(SHARDS)
    assert len(list(data.feed(10).epoch(0))) == SHARDS * ROWS // 10


def test_the_tfrecord_feed_reads_from_the_cache(data):
    batches = data.tfrecord_feed(10).to_tf().as_numpy_iterator()
    assert sorted(v for batch in batches for v in batch["v"]) == list(range(SHARDS * ROWS))


def test_only_the_blobs_of_a_feeds_columns_are_fetched_and_need_room(
    project, s3_prefix, monkeypatch, tmp_path
):
    data = compose(project, stages=[DOUBLE, WHERE], store=s3_prefix)
    needed = {blob for shard in data.manifest.shards for blob in shard.only(["w"]).blobs()}
    monkeypatch.setenv("SHARDLINE_CACHE_DIR", str(tmp_path / "empty"))
    monkeypatch.setenv("SHARDLINE_CACHE_BYTES", str(sum(blob.size for blob in needed)))
    assert len(project.open(stage="source").files()) == 2
    with pytest.raises(ConfigError, match="Set `shards_at_once`"):
        data.feed(4)
    [batch] = data.feed(len(data), columns=["w"]).epoch()
    assert sorted(batch["w"]) == [2 * v for v in range(24) if v % 3]
    assert copies() == len(needed)
