"""`gc` and runs in processes of their own, each stopped where the other could harm it."""

import pytest

import shardline
from shardline.api.gc import gc
from shardline.api.verify import verify
from shardline.api.versions.tags import tag
from shardline.errors import StoreError
from shardline.store import Store, claiming, in_use, leases
from shardline.store.backends.files import LocalFiles
from shardline.store.layout import CLAIMS, LEASES
from shardline.training.checkpoints import Checkpoints
from tests.projects import ran
from tests.store.damage import age, files
from tests.store.pausing import Paused
from tests.waiting import wait_until

pytestmark = pytest.mark.slow
ALL = {"keep": 1, "unfinished_days": 0}
HEX = "ab" * 16


def times(n):
    return {"stages.m.args.n": n}


def rows(project, overrides):
    return shardline.open_dataset(project.config, overrides=overrides)["w"]


def with_garbage(project):
    """The versions for 50 and 70 are garbage, beside the config's own."""
    for n in (50, 70, 2):
        project.materialize(times(n))
    return project


@pytest.fixture
def local(built):
    age(files(with_garbage(built)), 100)
    return built


@pytest.mark.parametrize(
    ("operation", "at"),
    [("sizes", "blobs/"), ("sizes", "history/"), ("write", "versions/test/m")],
    ids=["as it looks up", "before its first stage", "as it publishes"],
)
def test_a_run_keeps_the_old_version_that_it_reverts_to_and_the_rest_goes(local, operation, at):
    run = Paused(operation, at, shardline.materialize, local.config, times(50))
    collection = gc(local.config, **ALL)
    report = run.go_on()
    assert len(collection.live_runs) == 1
    assert report.is_cached == (at != "blobs/")  # that early, it has looked up its source
    assert collection.by_folder["blobs"].files == (3 if report.is_cached else 6)
    assert rows(local, times(50)) == [50, 100, 150]
    assert not local.plan(times(70)).is_cached
    assert verify(local.config).ok
    assert not [path for path in files(local) if {"claims", "leases"} & {*path.parts}]


def look_up(uri, keys):
    store = Store(uri)
    with claiming(store):
        return store.lookup(keys)


def test_a_record_that_goes_between_its_reading_and_its_claim_is_not_found(local):
    keys = shardline.open_dataset(local.config, overrides=times(50)).manifest.records
    run = Paused("read", "records/", look_up, str(local.store), keys)
    collector = Paused("remove", "records/", gc, local.config, **ALL)
    assert run.go_on() == "waiting"
    collector.go_on()
    assert run.next() == {}


@pytest.mark.parametrize("force", [False, True], ids=["by another key", "forced"])
def test_a_blob_that_is_written_again_as_it_is_removed_is_not_lost(local, force):
    rewrite_beside_gc(local, force)


@pytest.mark.server
def test_nor_is_it_lost_on_s3(built, s3_prefix):
    store = Store(s3_prefix)
    with_garbage(built.configure(store=s3_prefix))
    newest = max(entry.modified for entry in store.files.walk("blobs").values())
    wait_until(  # S3 tells time in seconds, and what is as new as a run stays
        lambda: (
            store.files.write("clock/a", b"")
            or store.files.walk("clock")["clock/a"].modified > newest
        ),
        every=0.2,
    )
    rewrite_beside_gc(built, force=False)


def rewrite_beside_gc(project, force):
    same = times(50) | ({} if force else {"stages.m.batch_size": 1})
    forced = ["m"] if force else []
    run = Paused("move_in", "blobs/", shardline.materialize, project.config, same, force=forced)
    collector = Paused("remove", "blobs/", gc, project.config, **ALL)
    assert run.go_on() == "waiting"
    assert collector.go_on().by_folder["blobs"].files >= 3
    assert ran(run.next()) == {"m": 3}
    assert rows(project, same) == [50, 100, 150]
    assert verify(project.config).ok


def test_a_blob_that_has_no_record_yet_stays_though_its_name_was_garbage(local):
    same = times(50) | {"stages.m.batch_size": 1}
    run = Paused("create", "records/", shardline.materialize, local.config, same)
    assert gc(local.config, **ALL).by_folder["blobs"].files == 5
    run.go_on()
    assert rows(local, same) == [50, 100, 150]


def test_rows_that_a_run_is_about_to_reuse_stay(project):
    project.data([{"v": 1}, {"v": 2}]).map("def f(b): return {'w': b['v']}", per_row=True)
    project.materialize()
    project.data([{"v": 9}]).materialize()
    age(files(project), 100)
    project.data([{"v": 2}, {"v": 1}, {"v": 3}])
    run = Paused("walk", "shelves/", shardline.materialize, project.config)
    assert gc(project.config, **ALL).removed.files
    stage = run.go_on().stages[-1]
    assert (stage.rows_run, stage.rows_reused) == (1, 2)


def test_the_checkpoint_that_a_run_continues_from_stays(local):
    store = Store(str(local.store))
    with store.files.scratch() as scratch:
        scratch.write_bytes(b"weights")
        Checkpoints(store, HEX).save(scratch, {"step": 5, "epochs_begun": 1, "final": True})
    age(files(local), 100)
    with claiming(store):
        found = Checkpoints(store, HEX).latest(2, None)
        assert gc(local.config, **ALL).removed.files
        assert not store.lost(found.blobs())
    assert gc(local.config, **ALL).by_folder["checkpoints"].files == 1


def test_a_tag_that_is_made_while_gc_is_at_work_keeps_its_version(local):
    old = shardline.log(local.config)[2].id
    tagger = Paused("create", "tags/", tag, local.config, "v1", old)
    collector = Paused("walk", "claims/paths", gc, local.config, **ALL)
    tagger.go_on()
    tagger.process.join()
    assert collector.go_on().by_folder["blobs"].files == 3
    assert shardline.open_dataset(local.config, version="v1")["w"] == [50, 100, 150]


def test_an_old_version_stays_from_before_its_tag_is_written(local):
    old = shardline.log(local.config)[2].id
    tagger = Paused("create", "tags/", tag, local.config, "v1", old)
    assert gc(local.config, **ALL).by_folder["blobs"].files == 3
    tagger.go_on()
    assert shardline.open_dataset(local.config, version="v1")["w"] == [50, 100, 150]


def test_a_killed_runs_claims_go_with_its_lease(local):
    run = Paused("sizes", "history/", shardline.materialize, local.config, times(50))
    run.process.kill()
    run.process.join()
    assert gc(local.config, **ALL).by_folder["blobs"].files == 6
    store = Store(str(local.store))
    assert store.ours(LEASES) == store.ours(CLAIMS) == {}


def test_gc_gives_way_to_a_run_that_makes_no_claims(local):
    with in_use(Store(str(local.store))):
        collection = gc(local.config, **ALL)
    assert (collection.removed.files, len(collection.live_runs)) == (0, 1)
    assert collection.left == gc(local.config, **ALL).removed


def test_a_run_that_was_suspended_no_longer_trusts_its_claims(local, monkeypatch):
    monkeypatch.setattr(leases, "HEARTBEAT_SECONDS", 0.01)
    with claiming(Store(str(local.store))) as lease:
        monkeypatch.setattr(leases.Pulse, "has_lapsed", lambda _: True)
        wait_until(lambda: not (local.store / lease).stat().st_size, seconds=10)
        assert gc(local.config, dry_run=True, **ALL).removed.files == 0


def test_gc_that_was_suspended_removes_no_more(local, monkeypatch):
    before = files(local)
    monkeypatch.setattr(leases, "SILENCE_SECONDS", leases.HEARTBEAT_SECONDS)
    with pytest.raises(StoreError, match="suspended"):
        gc(local.config, **ALL)
    assert files(local) == before


def test_a_run_writes_as_many_claims_for_many_shards_as_for_few(built, monkeypatch):
    written, write = [], LocalFiles.write
    monkeypatch.setattr(
        LocalFiles, "write", lambda *given: (written.append(given[1]), write(*given))[1]
    )

    def claims_for(count):
        built.data(*([{"v": count * 100 + v}] for v in range(count)))
        written.clear()
        built.materialize()
        built.materialize()
        return sum(path.startswith("claims/") for path in written)

    assert 0 < claims_for(4) == claims_for(20)
