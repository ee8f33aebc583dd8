"""`diff` counts rows as a multiset, whatever their types and shards, and says what caused it."""

import json
import random
from collections import Counter

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import shardline
from shardline.engine import Pipeline
from shardline.engine.versions import find_version
from shardline.formats.arrays import from_numpy
from shardline.inspection.diff.rows import _pairs
from shardline.store import Store


def built(project, *files):
    """The id of the version that a run leaves, from a Parquet file for each dict of columns."""
    if files:
        (folder := project.root / "in").mkdir(exist_ok=True)
        for old in folder.iterdir():
            old.unlink()
        for number, columns in enumerate(files):
            pq.write_table(pa.table(columns), folder / f"{number}.parquet")
        project.configure(source={"splits": {"train": "in/*.parquet"}})
    project.materialize()
    return find_version(Pipeline(project.config), None).id


def compared(project, old, new, **options):
    return shardline.diff(project.config, built(project, *old), built(project, *new), **options)


def counts(found):
    return found.rows.added, found.rows.removed, found.rows.changed


@pytest.mark.slow
def test_the_command_gives_causes_counts_and_samples(project):
    code = "def f(batch, by):\n    return {'n': [n * by for n in batch['n']]}\n"
    project.map(code, args={"by": 1})
    first = built(project, {"id": [1, 2, 3], "n": [0, 5, 0], "t": ["a", "b", "c"]})
    project.map(code.replace("n * by", "by * n"), args={"by": 2})
    built(project, {"id": [2, 3, 4, 5], "n": [5, 0, 0, 0], "t": ["b", "c", "\x1b[2J[red]", ""]})

    found = json.loads(
        project.forked("diff", project.config, first, "--key", "id", "--json").stdout
    )
    assert found["rows"] == {"added": 2, "removed": 1, "changed": 1}
    assert found["samples"]["removed"] == [{"id": 1, "n": 0, "t": "a"}]
    change = {"key": {"id": 2}, "before": {"n": 5}, "after": {"n": 10}}
    assert found["samples"]["changed"] == [change]
    assert found["changes"] == {
        "source": ["1 file changed: in/0.parquet"],
        "m": ["steps.py: f changed", "by 1 → 2"],
    }
    text = project.forked("diff", project.config, first).stdout
    assert "3 added, 2 removed, 0 changed" in text
    assert "\x1b" not in text
    assert "\\u001b[2J[red]" in text
    early = shardline.diff(project.config, first, stage="source", key="id")
    assert (counts(early), list(early.changes)) == ((2, 1, 0), ["source"])
    with pytest.raises(shardline.ConfigError, match="These are: id, n, t"):
        shardline.diff(project.config, first, key="ID")


def test_equal_hashes_pair_one_for_one():
    rng = random.Random(0)
    for _ in range(200):
        old, new = ([rng.randrange(6) for _ in range(rng.randrange(9))] for _ in "ab")
        hashes = (np.array([divmod(n, 2) for n in own], np.uint64) for own in (old, new))
        first, then = _pairs(*(own.reshape(-1, 2) for own in hashes))
        assert [old[i] for i in first] == [new[i] for i in then]
        assert len({*first}) == len({*then}) == (Counter(old) & Counter(new)).total()


def test_moved_rows_are_no_change_and_duplicates_count(project):
    old = [{"t": ["a", "a", "b"]}, {"t": ["c"]}, {"t": ["d"]}, {"t": ["d"]}]
    found = compared(project, old, [{"t": ["b", "a"]}, {"t": ["c", "c"]}, {"t": ["d"]}])
    assert (found.samples.added, found.samples.removed) == ([{"t": "c"}], [{"t": "a"}, {"t": "d"}])


def test_only_shards_that_differ_are_read(project, monkeypatch):
    files = [{"id": [number]} for number in range(4)]
    first = built(project, *files)
    shared = {blob for shard in project.open().manifest.shards[:3] for blob in shard.blobs()}
    built(project, *files[:3], {"id": [9]})
    read, checked = set(), Store.checked
    monkeypatch.setattr(Store, "checked", lambda own, blob: read.add(blob) or checked(own, blob))
    assert counts(shardline.diff(project.config, first)) == (1, 1, 0)
    assert len(read) == 2
    assert not read & shared


def test_a_new_column_changes_the_schema_and_reads_no_rows(project):
    project.map("def f(batch):\n    return {'x': batch['id']}\n", reads=["id"])
    first = built(project, {"id": [1, 2]})
    project.edit("steps.py", "'x'", "'y'")
    found = shardline.diff(project.config, first, built(project))
    assert (found.schema.added, found.schema.removed) == ({"y": "int64"}, {"x": "int64"})
    assert (counts(found), found.after.shards_read) == ((0, 0, 0), 0)


def test_every_kind_of_value_is_compared(project):
    nan, page = float("nan"), "word " * 100

    def columns(edit):
        pixels = np.zeros((6, 2, 2), np.uint8)
        pixels[2, 1, 1] = edit
        return {
            "id": range(6),
            "f": [nan if edit else None, *[-nan if edit else nan] * 5],
            "nested": [None, [{"a": [None] * edit}], None, [], [], []],
            "tensor": from_numpy(pixels),
            "bytes": [b"", b"", b"", b"\0" * edit, None, None],
            "text": ["", "", "", "", page + "ab"[edit], None],
            "ids": [*[[]] * 5, [*range(50), edit]],
        }

    old, new = columns(0), columns(1)
    old["nested"] = pa.array(old["nested"], pa.array(new["nested"]).type)
    found = compared(project, [old], [new], key="id")
    assert counts(found) == (0, 0, 6)
    assert [[*each.after] for each in found.samples.changed] == [[name] for name in [*new][1:6]]
    assert found.samples.changed[4].after == {"text": "…word word word word b"}
    last = ([{name: own[name][5:] for name in ("id", "ids")}] for own in (old, new))
    assert compared(project, *last, key="id").samples.changed[0].after == {"ids": ["…", 48, 49, 1]}


@pytest.mark.parametrize(
    ("old", "new", "changed"),
    [
        (pa.array([1, 2, None], pa.int32()), [1.0, 2.5, None], 1),
        ([1, 2, None], ["1", "2", None], 2),
        ([2**53 + 1, None, None], [2.0**53, None, None], 1),
        (from_numpy(np.zeros((3, 2, 3))), from_numpy(np.zeros((3, 3, 2))), 3),
    ],
)
def test_a_retyped_column_is_compared_by_value(project, old, new, changed):
    found = compared(project, *([{"id": range(3), "x": x}] for x in (old, new)), key="id")
    assert (counts(found), list(found.schema.changed)) == ((0, 0, changed), ["x"])


def test_keys_that_repeat_or_are_null_are_warned_of(project):
    old = {"id": [1, 1, 1, None, None], "t": list("abcde")}
    found = compared(project, [old], [{"id": [1, 1, None, None], "t": list("cxdy")}], key="id")
    assert counts(found) == (1, 2, 1)
    assert found.samples.changed[0].before == {"t": "a"}
    assert ["null key" in found.warnings[0], "repeats" in found.warnings[1]] == [True, True]


def test_new_stages_emptied_splits_and_other_splits_are_named(project):
    project.data([{"id": 1}], [{"id": 2}])
    first = built(project.configure(source={"splits": {"a": "in/000.*", "b": "in/001.*"}}))
    built(project.configure(stages=[{"name": "none", "where": "id < 0"}]))
    found = shardline.diff(project.config, first, key="id")
    assert (found.split, counts(found), found.other_splits) == ("a", (0, 1, 0), ["b"])
    assert found.changes == {"none": ["stage added"]}


@pytest.mark.parametrize("stage", [None, "source"])
def test_a_split_that_one_version_lacks_is_all_added_or_all_removed(project, stage):
    project.data([{"id": 1}], [{"id": 2}, {"id": 3}])
    first = built(project.configure(source={"splits": {"train": "in/000.*"}}))
    then = built(project.configure(source={"splits": {"train": "in/000.*", "test": "in/001.*"}}))
    found = shardline.diff(project.config, first, stage=stage, split="test", key="id")
    assert (counts(found), found.before.rows) == ((2, 0, 0), 0)
    assert found.changes == {"source": ["split test added"]}
    back = shardline.diff(project.config, then, first, stage=stage, split="test")
    assert counts(back) == (0, 2, 0)
    with pytest.raises(shardline.ConfigError, match="no split 'tset'"):
        shardline.diff(project.config, first, stage=stage, split="tset")


def test_a_changed_tensor_shows_the_values_that_differ(project):
    old, new = ({"id": [1], "x": from_numpy(np.array([[[1, 2], [3, n]]]))} for n in (4, 5))
    [change] = compared(project, [old], [new], key="id").samples.changed
    assert (change.before, change.after) == ({"x": [1, 2, 3, 4]}, {"x": [1, 2, 3, 5]})
