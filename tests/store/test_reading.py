"""Reading needs no write, and says how to build what is not there."""

import re
import shlex
from pathlib import Path

import pytest

from shardline import Dataset, StaleError, open_dataset
from shardline.config import parse_overrides
from shardline.errors import StoreError
from shardline.inspection.show import show
from tests.store.damage import files


def rename(project, name):
    (project.root / "in/002.jsonl").rename(project.root / "in" / name)


def refuse_writes(project):
    """Every write begins with a file in `tmp/`. Permissions would not stop root."""
    (project.store / "tmp").rmdir()
    (project.store / "tmp").touch()


def test_reading_after_a_rename_changes_nothing(built):
    rename(built, "last.jsonl")
    before = {path: path.stat().st_mtime_ns for path in files(built)}
    data = built.open()
    assert data.to_arrow()["w"].to_pylist() == [2, 4, 6]
    assert len(list(data.feed(1).epoch())) == show(built.config).card.rows == 3
    del data  # and with it its lease
    assert {path: path.stat().st_mtime_ns for path in files(built)} == before


def test_the_manifest_of_a_renamed_source_is_stored_when_its_uri_is_asked_for(built):
    rename(built, "last.jsonl")
    uri = built.open().manifest_uri
    assert Dataset.open(uri).manifest.shards[2].origin == "in/last.jsonl"
    assert [each.stage for each in show(uri).card.lineage] == ["source", "m"]


def test_a_read_only_store_gives_the_uri_of_the_same_shards_or_says_why_not(built):
    uri = built.open().manifest_uri
    refuse_writes(built)
    rename(built, "last.jsonl")
    assert built.open().manifest_uri == uri
    (built.root / "in/last.jsonl").rename(built.root / "in/0.jsonl")
    data = built.open()
    assert data.to_arrow()["w"].to_pylist() == [6, 2, 4]
    with pytest.raises(StoreError, match="no `manifest_uri` until"):
        _ = data.manifest_uri


@pytest.mark.parametrize(
    "value", [3, 1e-7, "3", "true", "", "it's $HOME; *", "a: b", "a\nb", None, {"a": [1, "é😀"]}]
)
@pytest.mark.parametrize("read", [open_dataset, show])
def test_the_suggested_command_builds_what_was_asked_for(project, read, value):
    project.data([{"v": 1}]).map("def f(batch, n): return batch")
    config = project.config.rename(project.root / "my pipeline.yaml")
    with pytest.raises(StaleError) as raised:
        read(config, overrides={"stages.m.args.n": value, "store": Path("else where")})
    _, _, path, *options = shlex.split(re.search("Run `(.*?)`", str(raised.value))[1])
    assert (path, options[::2]) == (str(config), ["--set"] * 2)
    assert parse_overrides(options[1::2]) == {"stages.m.args.n": value, "store": "else where"}


@pytest.mark.parametrize(
    "args", [{"api_key": "hunter2"}, {"n": "https://me:hunter2@example.invalid/"}]
)
def test_a_secret_override_is_not_repeated(project, args):
    project.data([{"v": 1}]).map("def f(batch, n=0, api_key=0): return batch")
    with pytest.raises(StaleError, match="`materialize` with the same overrides") as raised:
        open_dataset(project.config, overrides={"stages.m.args": args})
    assert "hunter2" not in str(raised.value)
