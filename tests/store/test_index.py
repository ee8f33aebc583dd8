"""A bucket is asked for what has changed, and an index never stands for a record that has."""

import shutil
from collections import Counter

import pytest

from shardline import StageError
from shardline.api.gc import gc
from shardline.api.verify import repair, verify
from shardline.store import Record, Store, claiming, claims, inventory
from shardline.store.backends.s3_client import S3Client
from shardline.store.index import stores_for
from shardline.store.layout import INDEXES, RECORDS, index_path, record_path
from shardline.store.leases import live
from tests.projects import jsonl, ran
from tests.store.damage import files

STEPS = """
import os

def f(batch):
    return {"w": batch["v"]}

def good(batch):
    return [v % 2 == 0 for v in batch["v"]]

def draw(batch):
    if os.environ.get("FAIL") in map(str, batch["v"]):
        raise ValueError
    return {"w": [os.urandom(8).hex() for _ in batch["v"]]}

class Total:
    def partial(self, batch):
        return sum(batch["v"])

    def merge(self, parts):
        return sum(parts)
"""
EVERY_KIND = [
    {"name": "total", "fit": "steps:Total"},
    {"name": "pinned", "map": "steps:f", "version": 1},
    {"name": "rows", "map": "steps:f", "reads": ["v"], "per_row": True},
    {"name": "sound", "check": {"unique": ["v"]}},
    {"name": "unique", "dedup": {"key": ["text"]}},
    {"name": "good", "filter": "steps:good"},
    {"name": "sums", "from": "source", "group": {"by": ["v"], "aggregate": {"n": "count(*)"}}},
    {"name": "rich", "from": "good", "join": {"with": "sums", "on": ["v"]}},
    {"name": "cut", "holdout": {"where": "v = 0"}},
]
WRITES = {"put_object", "delete_objects"}


@pytest.fixture
def sent(monkeypatch):
    """Counts requests by method and folder. A listing is as cheap as any other request."""
    counts, call = Counter(), S3Client._call

    async def counting(client, method, **given):
        counts[method, (given.get("Key") or given.get("Prefix") or "/").split("/")[1]] += 1
        return await call(client, method, **given)

    monkeypatch.setattr(S3Client, "_call", counting)
    monkeypatch.setattr(inventory, "PAGE_COST", 1)
    monkeypatch.setattr(claims, "REMOTE_TRUST_SECONDS", 0)
    return counts


@pytest.fixture
def store(s3_prefix):
    return Store(s3_prefix)


@pytest.fixture
def drawn(project, store, sent):
    """A map that never gives the same twice, so that an old record would show."""
    project.data(*([{"v": v}] for v in range(3))).write({"steps.py": STEPS})
    stage = {"name": "m", "map": "steps:draw", "max_bad_rows": 1}
    return project.configure(store=store.uri, stages=[stage])


def rows(number):
    return [{"v": 2 * number + v, "text": f"row {number} {v}"} for v in (0, 1)]


def test_requests_do_not_grow_with_the_shards_and_a_plan_writes_nothing(
    project, s3, s3_prefix, sent
):
    project.write({"steps.py": STEPS}).configure(stages=EVERY_KIND)

    def cost(job, there):
        sent.clear()
        return job(there), Counter(sent)

    def costs(count):
        shutil.rmtree(project.root / "in", ignore_errors=True)
        project.data(*map(rows, range(count))).materialize()
        there = {"store": s3.prefix()}
        copy = Store(there["store"]).files
        for path in files(project):
            copy.write(str(path.relative_to(project.store)), path.read_bytes())
        assert project.materialize(there).is_cached  # the store came with no index
        plan, planning = cost(project.plan, there)
        run, running = cost(project.materialize, there)
        assert plan.is_cached
        assert run.is_cached
        assert not any(method in WRITES for method, _ in planning)
        assert running["get_object", "records"] == running["put_object", "indexes"] == 0
        project.write({"in/001.jsonl": jsonl(rows(100)), "in/new.jsonl": jsonl(rows(101))})
        plan, changed = cost(project.plan, there)
        assert ran(plan)["source"] == 2
        return [each.total() for each in (planning, running, changed)]

    assert costs(2) == costs(5)


def test_a_small_stage_lists_no_large_store(drawn, sent, monkeypatch):
    drawn.materialize()
    monkeypatch.setattr(inventory, "PAGE_COST", 20)
    sent.clear()
    assert drawn.plan().is_cached
    assert sent["list_objects_v2", "records"] == sent["list_objects_v2", "blobs"] == 0


def test_the_size_of_a_large_store_is_told_from_one_page(store, monkeypatch):
    call, listed = S3Client._call, []

    async def small_pages(client, method, **given):
        if method == "list_objects_v2":
            listed.append(given["Prefix"])
            given["MaxKeys"] = 4
        return await call(client, method, **given)

    paths = [record_path(f"00{number:x}".ljust(32, "f")) for number in range(16)]
    for path in paths:
        store.files.write(path, b"x")
    monkeypatch.setattr(S3Client, "_call", small_pages)
    monkeypatch.setattr(inventory, "PAGE_NAMES", 4)
    monkeypatch.setattr(inventory, "PAGE_COST", 1)
    assert list(inventory.Inventory(store).find(RECORDS, paths)) == paths
    assert len(listed) == 1
    assert inventory._estimate(store.files, RECORDS) == 16 * 256


@pytest.mark.parametrize("again", [{"force": ["m"]}, {"retry_set_aside": True}], ids=str)
def test_an_old_index_does_not_hide_records_that_were_replaced(drawn, store, monkeypatch, again):
    monkeypatch.setenv("FAIL", "1")
    first = drawn.materialize().stages[-1].manifest
    [old] = store.files.read([index_path("test", "m")])
    monkeypatch.delenv("FAIL")
    second = drawn.materialize(**again).stages[-1].manifest
    assert drawn.plan().stages[-1].manifest == second != first
    store.files.write(index_path("test", "m"), old)  # as a racing run would leave it
    assert drawn.plan().stages[-1].manifest == second


def test_the_records_of_a_run_that_failed_are_found_without_an_index(drawn, store, monkeypatch):
    monkeypatch.setenv("FAIL", "2")
    with pytest.raises(StageError):
        drawn.materialize({"stages.m.max_bad_rows": 0})
    assert list(store.ours(INDEXES)) == [index_path("test", "source")]
    assert ran(drawn.plan()) == {"m": 1}


def test_a_record_or_a_shard_that_is_deleted_is_made_again(drawn, store):
    drawn.materialize()
    for path in (
        lambda last: record_path(last.records[0]),
        lambda last: last.shards[0].place("w")[0].blob.path,
    ):
        store.files.remove([path(store.latest("test", "m", "train"))])
        assert ran(drawn.materialize()) == {"m": 1}
    assert len(drawn.rows()) == 3


def test_verify_finds_a_damaged_index_and_gc_removes_that_of_no_stage(drawn, store):
    drawn.materialize()
    own, stray = index_path("test", "m"), index_path("test", "gone")
    [data] = store.files.read([own])
    store.files.write(stray, data)
    store.files.write(own, data[:-9])
    assert drawn.plan().is_cached
    assert [fault.path for fault in verify(drawn.config).faults] == [own]
    assert repair(drawn.config).ok
    assert drawn.materialize().is_cached
    assert gc(drawn.config).removed.files == 1
    assert list(store.ours(INDEXES)) == [own, index_path("test", "source")]


def test_a_run_lists_again_after_gc_and_after_it_replaces_a_record(store, sent):
    store.create()
    keys = [f"{number:032x}" for number in (1, 2)]
    for key in keys:
        store.commit(key, Record(facts={"try": 1}))
    with claiming(store):
        early, late = stores_for(store, "test", ["early", "late"]).values()
        assert len(late.lookup(keys)) == 2
        new = early.commit(keys[0], Record(facts={"try": 2}), replace=True)
        assert late.lookup(keys)[keys[0]] == new
        claims.give_notice(store, live(store, "run", None))
        store.files.remove([record_path(keys[1])])
        assert list(late.lookup(keys)) == keys[:1]
