import multiprocessing
import pickle

import pytest

import shardline
from shardline.api.gc import gc
from shardline.errors import StoreError
from shardline.store import Store, leases, readers
from shardline.store.backends.files import LocalFiles
from shardline.store.layout import LEASES
from tests.store.damage import age
from tests.waiting import wait_until

OLD = {"stages.m.args.n": 50}
ROWS = [50, 100, 150]


@pytest.fixture
def uri(built):
    """Of a version that only a reader would keep."""
    uri = built.materialize(OLD).stages[-1].manifest
    built.materialize()
    return uri


def freed(project):
    return gc(project.config, keep=1, unfinished_days=0).by_folder["blobs"].files


def held(project):
    return [project.store / path for path in Store(str(project.store)).ours(LEASES)]


def test_a_dataset_keeps_its_version_and_its_whole_files_until_it_is_dropped(built, uri):
    data, twin = shardline.Dataset.open(uri), shardline.Dataset.open(uri)
    assert len(held(built)) == 1
    paths = data.files()
    del twin
    collection = gc(built.config, keep=1, unfinished_days=0)
    assert (collection.by_folder["blobs"].files, len(collection.readers)) == (0, 1)
    assert collection.left.bytes > 0
    assert (data["w"], data.source_of(0).row is not None) == (ROWS, True)
    del data
    assert held(built) == []
    assert freed(built) == 3 + len(paths)


def test_a_feed_keeps_it_without_its_dataset_and_so_does_a_pickled_copy(built, uri):
    feed = shardline.Dataset.open(uri).feed(batch_size=3, shuffle=False)
    assert freed(built) == 0
    pickled = pickle.dumps(feed)
    del feed
    wait_until(lambda: not held(built), seconds=10)
    copy = pickle.loads(pickled)
    assert freed(built) == 0
    assert [batch["w"].tolist() for batch in copy.epoch(0)] == [ROWS]


def test_a_version_that_no_run_has_stored_is_kept_too(built, uri):
    (built.root / "in/002.jsonl").rename(built.root / "in/last.jsonl")
    data = shardline.open_dataset(built.config, overrides=OLD)
    assert freed(built) == 0
    assert data["w"] == ROWS


@pytest.mark.slow
@pytest.mark.parametrize("is_killed", [False, True])
def test_a_forked_reader_claims_for_itself_until_it_ends(built, uri, is_killed):
    fork = multiprocessing.get_context("fork")
    (ours, theirs), opened = fork.Pipe(), [shardline.Dataset.open(uri)]

    def read():
        for _ in range(2):
            theirs.send(opened[0]["w"])
            theirs.recv()

    child = fork.Process(target=read, daemon=True)
    child.start()
    theirs.close()
    assert (ours.recv(), len(held(built))) == (ROWS, 2)
    opened.clear()
    assert freed(built) == 0
    ours.send("again")
    assert ours.recv() == ROWS
    child.kill() if is_killed else ours.send("end")
    child.join()
    assert len(held(built)) == is_killed
    assert (freed(built), held(built)) == (3, [])


def test_an_idle_reader_renews_its_lease(built, uri, monkeypatch):
    monkeypatch.setattr(readers, "HEARTBEAT_SECONDS", 0.001)
    data = shardline.Dataset.open(uri)
    age(held(built), 3600)
    assert wait_until(lambda: leases.live(data.store, "read", None), seconds=10)


def test_a_reader_that_may_not_write_reads_and_its_errors_name_gc(built, uri, monkeypatch):
    def refuse(*_):
        raise StoreError("Cannot write to the store.")

    with monkeypatch.context() as patch:
        patch.setattr(LocalFiles, "write", refuse)
        data = shardline.Dataset.open(uri)
    assert data["w"] == ROWS
    assert freed(built) == 3
    for read in (data.to_arrow, data.files, lambda: list(data.feed(batch_size=3).epoch(0))):
        with pytest.raises(StoreError, match="`gc`"):
            read()
    with pytest.raises(StoreError, match="`gc`"):
        shardline.Dataset.open(uri)
