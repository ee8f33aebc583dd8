import threading
from pathlib import Path

import pytest

from shardline import ConfigError, StageError
from shardline.errors import StoreError
from shardline.pipeline import Pipeline, open_run
from shardline.pipeline.gc import gc
from shardline.pipeline.verify import verify
from shardline.store import Record, Store, leases
from shardline.store.layout import lease_path, scratch_path
from tests.projects import ran
from tests.store.damage import age, files, flip, shard
from tests.waiting import wait_until

DAY = 24 * 60 * 60
HEX = "ab" * 16


def times(n):
    return {"stages.m.args.n": n}


@pytest.fixture
def versions(built):
    built.materialize(times(3))
    built.materialize(times(4))
    return built


@pytest.fixture
def store(built):
    return Store(str(built.store))


def test_the_last_versions_stay_cached_and_the_dry_run_tells_the_truth(versions):
    sizes = {path: path.stat().st_size for path in files(versions)}
    age(sizes, 30 * DAY)
    planned = gc(versions.config, dry_run=True)
    assert files(versions) == sizes.keys()
    removed = gc(versions.config).removed
    gone = sizes.keys() - files(versions)
    assert planned.removed == removed
    assert (removed.files, removed.bytes) == (len(gone), sum(sizes[path] for path in gone))
    assert [ran(versions.plan(times(n))) for n in (2, 3, 4)] == [{"m": 3}, {}, {}]
    assert verify(versions.config).ok
    assert gc(versions.config).removed.files == 0


def test_other_pipelines_and_the_parents_of_kept_versions_stay(built):
    built.materialize({"name": "other", **times(9)})
    source = built.open(stage="source")
    built.data([{"v": 7}]).configure(stages=[]).materialize()  # `m` keeps its old parent
    gc(built.config, keep=1)
    assert Path(source.manifest_uri).exists()
    built.data([{"v": 1}]).configure(stages=[{"name": "m", "map": "steps:f", "args": {"n": 9}}])
    assert built.plan({"name": "other"}).is_cached


def test_a_version_whose_history_is_lost_stays(built):
    (built.store / "versions/test/m/train.txt").write_text("")
    age(files(built), 30 * DAY)
    assert gc(built.config).removed.files == 0


def test_an_interrupted_run_resumes_for_a_week(project):
    project.data([{"v": 1}], [{"v": 0}]).map("def f(b): return {'w': [1 / v for v in b['v']]}")
    with pytest.raises(StageError):
        project.materialize()
    age(files(project), 6 * DAY)
    gc(project.config)
    assert ran(project.plan()) == {"m": 1}
    gc(project.config, unfinished_days=5)
    assert ran(project.plan()) == {"m": 2}


def test_leftovers_go_and_checkpoints_and_strangers_stay(built, store):
    weights = store.add_bytes([b"weights"], "/model.keras")
    store.files.write(f"checkpoints/{HEX}/10.json", Record(files={"model": weights}).encode())
    blob = shard(built, 0).relative_to(built.store)
    strangers = [f"{blob}.bak", f"{blob.parent}/cache-{HEX}.arrow", f"blobs/cd/{HEX}.arrow"]
    strangers += [f"tmp/{HEX}", "tmp/notes.txt", "records/notes.json", "leases/flat.pdf"]
    for path in strangers:
        store.files.write(path, b"mine")
    before = files(built)
    orphan = store.add_bytes([b"orphan"], "/model.keras")
    store.files.write(scratch_path(".keras"), b"half")
    age(files(built), 30 * DAY)
    store.files.write(lease_path("run", leases._this_host(), 999_999_999), b"")
    assert gc(built.config).removed.files == 3
    assert files(built) == before
    assert not (built.store / orphan.path).parent.exists()


def test_it_refuses_to_guess(built):
    before = files(built)
    with pytest.raises(ConfigError, match="--keep"):
        gc(built.config, keep=0)
    flip(Path(built.open().manifest_uri))
    with pytest.raises(StoreError, match="verify --repair"):
        gc(built.config)
    assert files(built) == before
    (built.store / "shardline.json").unlink()
    with pytest.raises(StoreError, match="not a store"):
        gc(built.config)


def test_a_live_run_keeps_the_old_version_that_it_reverts_to(versions):
    pipeline = Pipeline(versions.config)
    with open_run(pipeline, pipeline.steps) as run:
        collection = gc(versions.config, keep=1)
        for step in run.steps:
            run.build(step)
        assert run.report().is_cached
    assert collection.removed.files == 0
    assert collection.left.files > 0
    assert len(collection.live_runs) == 1


def test_another_machines_run_is_live_until_it_is_silent(versions, store):
    path = lease_path("run", HEX, 999_999_999)
    store.files.write(path, b"")
    assert gc(versions.config).removed.files == 0
    age([versions.store / path], 61)
    assert gc(versions.config).by_folder["manifests"].files == 1
    assert not (versions.store / path).exists()


def test_a_heartbeat_keeps_a_lease_live(built, store, monkeypatch):
    monkeypatch.setattr(leases, "HEARTBEAT_SECONDS", 0.01)
    with leases.holding(store, "run") as path:
        age([built.store / path], 61)
        assert wait_until(lambda: leases.live(store, "run", None), seconds=10)


def test_a_starting_run_waits_for_gc(built, store, caplog):
    run = threading.Thread(target=built.materialize, args=[times(3)])
    with leases.holding(store, "gc"):
        run.start()
        wait_until(lambda: "Waiting for" in caplog.text, seconds=30)
        run.join(0.5)
        assert len(store.versions("test", "m", "train")) == 1
    run.join()
    assert len(store.versions("test", "m", "train")) == 2
