"""Feeds in other processes: forked in mid-epoch, or pickled as for a spawned loader worker."""

import multiprocessing
import pickle
import subprocess
import sys

import pytest

ROWS = 600
OPTIONS = [{}, {"window": 50}, {"shards_at_once": 2}, {"shuffle": False}, {"prefetch": 0}]


@pytest.fixture
def data(project, monkeypatch):
    monkeypatch.setattr("shardline.feed.passes.blocks.BLOCK_ROWS", 20)
    project.data([{"v": v} for v in range(ROWS)])
    project.configure(source={**project.settings["source"], "shard_rows": 100}).materialize()
    return project.open()


def values(batches):
    return [batch["v"].tolist() for batch in batches]


def in_a_fork(function):
    ours, theirs = multiprocessing.Pipe()
    child = multiprocessing.get_context("fork").Process(target=lambda: theirs.send(function()))
    child.start()
    try:
        assert ours.poll(20), "the child hangs or has failed"
        return ours.recv()
    finally:
        child.kill()
        child.join()


@pytest.mark.parametrize("options", OPTIONS, ids=str)
def test_a_started_epoch_goes_on_in_a_forked_child_and_in_its_parent(data, options):
    feed = data.feed(10, **options)
    whole, batches = values(feed.epoch(1)), feed.epoch(1)
    for _ in range(3):
        next(batches)
    rest, state = in_a_fork(lambda: (values(batches), batches.state()))
    assert rest == values(batches) == whole[3:]
    assert state == batches.state()


def test_a_closed_epoch_stays_closed_in_a_forked_child(data):
    next(batches := data.feed(10).epoch())
    batches.close()
    assert in_a_fork(lambda: values(batches)) == []


def test_a_dataset_and_its_used_feeds_are_read_in_a_new_process(data):
    feeds = [data.feed(10, **options) for options in OPTIONS]
    next(started := feeds[0].epoch())
    expected = [values(feed.epoch()) for feed in feeds]
    script = """
import pickle, sys
data, feeds, started = pickle.load(sys.stdin.buffer)
rows = [[b["v"].tolist() for b in each] for each in (*(f.epoch() for f in feeds), started)]
pickle.dump((len(data.to_arrow()), rows), sys.stdout.buffer)
"""
    sent = pickle.dumps((data, feeds, started))
    got = subprocess.run([sys.executable, "-c", script], input=sent, capture_output=True)
    assert got.returncode == 0, got.stderr
    assert pickle.loads(got.stdout) == (ROWS, [*expected, expected[0][1:]])


def test_a_pickled_feed_holds_no_rows(data):
    feed = data.feed(10)
    unused = len(pickle.dumps(feed))
    values(feed.epoch())
    assert len(pickle.dumps(feed)) < unused + 8 * ROWS / 4


def test_a_pickled_tfrecord_feed_gives_the_same_batches(project, data):
    project.configure(export=["tfrecord"]).materialize()
    feed = project.open().tfrecord_feed(100, seed=3)
    copy = pickle.loads(pickle.dumps(feed))
    assert values(copy.to_tf().as_numpy_iterator()) == values(feed.to_tf().as_numpy_iterator())
