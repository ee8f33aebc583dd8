from pathlib import Path

import pytest

from shardline.api.verify import repair, verify
from shardline.store import Store
from shardline.store.layout import record_path
from shardline.store.upkeep.faults import Use
from tests.projects import ran
from tests.store.damage import files, flip, shard


def test_a_whole_store_passes_and_strangers_are_not_checked(built):
    (shard(built, 0).parent / "cache-1234.arrow").write_text("not ours")
    before = files(built)
    assert verify(built.config).ok
    assert repair(built.config).rebuilt is None
    assert files(built) == before


@pytest.mark.parametrize(("harm", "problem"), [(flip, "damaged"), (Path.unlink, "missing")])
def test_a_bad_shard_is_named_and_rebuilt_alone(built, harm, problem):
    rows = built.rows()
    harm(shard(built, 1))
    [fault] = verify(built.config).faults
    assert fault.problem == problem
    assert fault.uses == [Use("test", "m", "train", "shard", "in/001.jsonl", True)]
    verdict = repair(built.config)
    assert verdict.ok
    assert ran(verdict.rebuilt) == {"m": 1}
    assert verify(built.config).ok
    assert built.rows() == rows


@pytest.mark.parametrize("stage", ["source", "total", "m"])
def test_any_lost_record_is_named_and_made_again(built, stage):
    for key in Store(str(built.store)).latest("test", stage, "train").records:
        (built.store / record_path(key)).unlink()
        verdict = repair(built.config)
        assert [(f.path, f.problem) for f in verdict.faults] == [(record_path(key), "missing")]
        assert verdict.ok
        assert built.plan().is_cached


def test_the_lost_manifest_of_an_older_versions_parent_is_named(built):
    parent = Path(built.open(stage="source").manifest_uri)
    built.data([{"v": 9}]).materialize()
    parent.unlink()
    [fault] = verify(built.config).faults
    assert fault.uses == [Use("test", "source", "train", "manifest", "", False)]


def test_every_kind_of_file_is_checked_and_mended(built):
    store = Store(str(built.store))
    fit = store.latest("test", "total", "train")
    partial = next(
        blob
        for record in store.records(fit.records).values()
        for blob in record.blobs()
        if blob != fit.files["value"]
    )
    data = built.open()
    for blob in (partial, fit.files["value"]):
        (built.store / blob.path).write_text("0")
    flip(Path(built.open(stage="source").manifest_uri))
    flip(built.store / record_path(data.manifest.records[0]))
    roles = {use.role for fault in verify(built.config).faults for use in fault.uses}
    assert roles == {"partial result", "value", "manifest", "record"}
    assert repair(built.config).ok
    assert verify(built.config).ok


def test_what_others_must_rebuild_is_left_and_named(built):
    old = shard(built, 0)
    other = built.materialize({"name": "other", "stages.m.args.n": 5}).stages[-1].manifest
    built.materialize({"stages.m.args.n": 3})
    flip(old)
    flip(Path(other))
    verdict = repair(built.config, {"stages.m.args.n": 3})
    assert verdict.ok
    left = {(use.pipeline, use.is_latest) for fault in verdict.remaining for use in fault.uses}
    assert left == {("test", False), ("other", True)}
    assert not old.exists()
