import threading
from dataclasses import replace
from pathlib import Path

import pytest

from shardline import ConfigError, StageError
from shardline.api.gc import gc
from shardline.api.verify import verify
from shardline.errors import StoreError
from shardline.pipeline import Pipeline, open_run
from shardline.store import Record, Store, leases
from shardline.store.layout import journal_path, lease_path, scratch_path
from tests.projects import ran
from tests.store.damage import age, files, flip, shard
from tests.waiting import wait_until

DAY = 24 * 60 * 60
HEX = "ab" * 16


def times(n):
    return {"stages.m.args.n": n}


@pytest.fixture
def versions(built):
    """The config's own version, then three that were tried with --set."""
    for n in (5, 3, 4):
        built.materialize(times(n))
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
    assert [ran(versions.plan(times(n))) for n in (2, 5, 3, 4)] == [{}, {"m": 3}, {}, {}]
    assert verify(versions.config).ok
    assert gc(versions.config).removed.files == 0


def collect_later(project, overrides=None):
    age(files(project), 30 * DAY)
    return gc(project.config, overrides, keep=1)


def test_the_config_stays_with_and_without_its_overrides(versions):
    collect_later(versions, times(5))
    assert [versions.plan(times(n)).is_cached for n in (2, 5, 3, 4)] == [True, True, False, True]


def test_the_config_stays_in_a_store_that_an_override_names(built):
    there = {"store": "there"}
    for n in (2, 3, 4):
        built.materialize(there | times(n))
    gc(built.config, there | times(4), keep=1)
    assert [built.plan(there | times(n)).is_cached for n in (2, 3, 4)] == [True, False, True]


def test_the_config_stays_when_a_later_stage_is_stale_or_broken(versions):
    stages = versions.settings["stages"]
    for later in ({"map": "steps:f", "args": {"n": 1}}, {"map": "nowhere:f"}):
        collect_later(versions.configure(stages=[*stages, {"name": "later", **later}]))
        assert versions.configure(stages=stages).plan().is_cached


@pytest.mark.parametrize("gone", ["in", "steps.py"])
def test_the_config_stays_when_its_source_or_code_cannot_be_read(versions, gone):
    (versions.root / gone).rename(versions.root / "away")
    assert collect_later(versions).doubts
    (versions.root / "away").rename(versions.root / gone)
    assert versions.plan().is_cached
    assert versions.plan(times(5)).is_cached == (gone == "steps.py")  # then no setting is known


def test_a_new_file_still_costs_its_own_work_alone(built):
    built.settings["stages"].append({"name": "last", "map": "steps:f", "args": {"n": 10}})
    built.edit("steps.py", 'for v in batch["v"]', 'for v in batch.get("w", batch["v"])')
    for n in (2, 3, 4):
        built.configure().materialize(times(n))
    collect_later(built.write({"in/new.jsonl": '{"v": 50}'}))
    work = ran(built.materialize())
    assert (work["m"], work["last"]) == (1, 1)


def test_the_config_stays_though_no_run_has_stored_its_manifest(versions):
    (versions.root / "in/002.jsonl").rename(versions.root / "in/last.jsonl")
    for _ in range(2):
        collect_later(versions)
    assert versions.open().to_arrow()["w"].to_pylist() == [2, 4, 6]


@pytest.mark.parametrize("name", ["other.yml", "configs/nightly/other.yaml"])
def test_the_projects_other_configs_stay(versions, name):
    text = versions.config.read_text().replace('"n": 2', '"n": 5')
    collect_later(versions.write({name: text, "notes.yaml": "- not a config"}))
    assert [versions.plan(times(n)).is_cached for n in (2, 5, 3)] == [True, True, False]


@pytest.mark.parametrize("name", ["test", "other"])
def test_a_lost_latest_manifest_stops_it_until_a_run_writes_it_again(built, name):
    Path(built.materialize({"name": name, **times(7)}).stages[-1].manifest).unlink()
    before = files(built)
    with pytest.raises(StoreError, match=rf"{name}: m \(train\), is missing"):
        collect_later(built)
    assert files(built) == before
    assert built.materialize({"name": name, **times(7)}).is_cached
    assert collect_later(built).removed.files == 0


def test_the_work_of_a_forced_run_that_was_killed_while_committing_stays(built, store):
    key = built.open().manifest.records[0]
    blob = store.add_bytes([b"new"], ".json")
    record = replace(store.records([key])[key], files={"value": blob})
    store.files.write(journal_path(HEX), Record(facts={key: record.encode().decode()}).encode())
    assert gc(built.config, dry_run=True).removed.files == 0
    assert collect_later(built).removed.files == 0
    assert store.lookup([key]) == {key: record}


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
    pipeline = Pipeline(versions.config, times(5))
    age(files(versions), DAY)
    with open_run(pipeline, pipeline.steps) as run:
        collection = gc(versions.config, keep=1)
        for step in run.steps:
            run.build(step)
        assert run.report().is_cached
    assert collection.by_folder["manifests"].files == 1  # that for 3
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
