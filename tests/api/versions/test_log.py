import json
import os
import shutil
import time
from datetime import UTC, datetime, timedelta

import pandas as pd
import pytest

import shardline
from shardline import ConfigError, StageError
from shardline.api.gc import gc
from shardline.errors import StoreError
from shardline.store import Store
from shardline.store.history import History, entries_at
from tests.store.damage import files

TRIPLE = {"stages.m.args.n": 3}


def w(project, version, **options):
    return shardline.open_dataset(project.config, version=version, **options)["w"]


def redate(project, *dates):
    store = Store(str(project.store))
    entries = entries_at(store, History(store, "test").paths())
    for (path, entry), date in zip(entries.items(), dates, strict=True):
        dated = type(entry)(entry.members, entry.ends, datetime.fromisoformat(date))
        store.files.write(path, dated.encode())


def test_each_change_is_a_version_with_its_cause_and_a_cached_run_is_none(built):
    built.materialize()
    built.write({"in/new.jsonl": '{"v": 5}\n'}).materialize()
    built.materialize(TRIPLE)
    versions = json.loads(built.cli("log", built.config, "--json").stdout)["versions"]
    assert [(version["rows"]["train"], version["reasons"]) for version in versions] == [
        (3, ["m: n 2 → 3"]),
        (3, ["source: 1 file added: in/new.jsonl"]),
        (2, ["first version"]),
    ]
    for name in ("id", "date"):
        assert [w(built, version[name]) for version in versions] == [[3, 6, 15], [2, 4, 10], [2, 4]]


def test_a_date_follows_an_edit_that_was_undone_in_the_zone_that_is_given(built, monkeypatch):
    built.materialize(TRIPLE)
    built.materialize()
    last, _, first = shardline.log(built.config)
    assert (last.id, last.reasons) == (first.id, [f"back to {first.id[:12]}", "m: n 3 → 2"])

    redate(built, "2025-03-01T10:00Z", "2025-03-02T23:30:07.5Z", "2025-03-04T10:00Z")
    a, b = [2, 4], [3, 6]
    with monkeypatch.context() as patch:
        patch.setenv("TZ", "EAST-9")
        time.tzset()
        try:
            days = [w(built, f"2025-03-0{day}") for day in (1, 2, 3, 4)]
            local = w(built, datetime.fromisoformat("2025-03-03T08:31"))
            assert w(built, pd.Timestamp("2025-03-03T08:31")) == local
        finally:
            patch.undo()
            time.tzset()
    assert (days, local) == ([a, a, b, a], b)
    assert w(built, "2025-03-02T23:30:07Z") == w(built, "2025-03-02 18:30 -05:00") == b
    assert w(built, "2025-03-02T23:30:06Z") == a
    with pytest.raises(ConfigError, match=r"no version at 2025-02-01 .* first is from 2025-03-01"):
        w(built, "2025-02-01T00:00Z")


def test_a_version_opens_without_its_sources_code_or_stages(built):
    [version] = shardline.log(built.config)
    manifest = built.open().manifest.id
    shutil.rmtree(built.root / "in")
    built.write({"steps.py": "def broken("}).configure(stages=[{"name": "x", "map": "gone:f"}])
    assert w(built, version.id[:8]) == w(built, version.date.date()) == w(built, manifest) == [2, 4]
    source = shardline.open_dataset(built.config, stage="source", version=version.id)
    assert source["v"] == [0, 1, 2]
    with pytest.raises(ConfigError, match=r"no stage 'x' gives train rows. These do: source, some"):
        w(built, version.id, stage="x")


@pytest.mark.parametrize("name", ["v9", "", "abc", "0" * 12, "2025-13-01", "../x", 3])
def test_what_names_no_version_is_refused(built, name):
    with pytest.raises(ConfigError, match=r"no version|not a date"):
        w(built, name)


def test_a_date_never_falls_through_to_a_version_before_a_lost_one(built):
    shardline.tag(built.config, "first")
    for n in (3, 4):
        built.configure(stages=[{"name": "m", "map": "steps:f", "args": {"n": n}}]).materialize()
    gc(built.config, keep=1)
    last, lost, first = shardline.log(built.config)
    assert (last.kept, lost.kept, first.kept) == (True, False, True)
    with pytest.raises(StoreError, match="removed by `gc`"):
        w(built, lost.date)
    next(built.store.glob("history/test/2-*")).write_text("{")
    with pytest.raises(StoreError, match="history is damaged"):
        w(built, lost.date)
    assert w(built, datetime.now(UTC) + timedelta(days=1)) == [0, 4, 8]


def test_a_model_stays_with_its_data_and_failed_runs_leave_no_half_version(trainable):
    model = trainable.materialize(train=True).train.model
    trainable.materialize()
    assert [version.model for version in shardline.log(trainable.config)] == [model, None]

    with pytest.raises(StageError):
        trainable.materialize({"stages.m.args.n": None})
    with pytest.raises(StageError, match="no luck"):
        trainable.materialize(TRIPLE | {"train.args.fail": True}, train=True)
    assert [(version.model, version.reasons) for version in shardline.log(trainable.config)] == [
        (None, ["m: n 2 → 3"]),
        (model, ["train: trained"]),
        (None, ["first version"]),
    ]


def test_a_store_with_no_log_shows_the_versions_that_its_manifests_tell_of(trainable):
    trainable.materialize(TRIPLE, train=True)
    trainable.write({"in/new.jsonl": '{"v": 5}\n'}).materialize(TRIPLE)
    (trainable.root / "in/new.jsonl").unlink()
    trainable.materialize(TRIPLE, train=True)
    recorded = [version.id for version in shardline.log(trainable.config)]
    shutil.rmtree(trainable.store / "history")

    found = shardline.log(trainable.config)
    assert [version.id for version in found] == recorded
    assert [w(trainable, version.date) for version in found] == [[3, 6], [3, 6, 15], [3, 6], [2, 4]]
    trainable.materialize(TRIPLE)
    assert shardline.log(trainable.config) == found


def test_without_a_log_runs_before_a_new_last_stage_or_on_one_split_stay_apart(built):
    def run_an_hour_later():
        for path in files(built):
            os.utime(path, (0, path.stat().st_mtime - 3600))
        built.materialize()

    shutil.rmtree(built.store)
    built.write({"held.jsonl": '{"v": 9}\n'})
    built.configure(source={"splits": {"train": "in/*.jsonl", "test": "held.jsonl"}}).materialize()
    for name in ("in/new.jsonl", "held.jsonl"):
        built.write({name: '{"v": 5}\n'})
        run_an_hour_later()
    built.configure(stages=[*built.settings["stages"], {"name": "big", "where": "v > 1"}])
    run_an_hour_later()
    recorded = [version.id for version in shardline.log(built.config)]
    shutil.rmtree(built.store / "history")
    assert [version.id for version in shardline.log(built.config)] == recorded
    assert len(recorded) == 4
