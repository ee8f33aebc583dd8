"""Export, training, `gc`, `verify` and S3, on shards of several blobs and under selections."""

import io
import json
from pathlib import Path

import pytest

from shardline.api.gc import gc
from shardline.api.verify import repair, verify
from shardline.errors import StoreError
from shardline.formats.tfrecord import read_tfrecord
from tests.store.composed import STAGES, compose
from tests.store.damage import flip

each_kind = pytest.mark.parametrize("kind", STAGES)

LOOP = """
    import json

    def f(session):
        seen = [v for batch in session.feed().epoch(0) for v in batch["v"].tolist()]
        json.dump(sorted(seen), open("seen.json", "w"))
        return "seen.json"
"""


def selection_of(data):
    return data.manifest.shards[1].parts[0].selections[-1].blob


@each_kind
def test_the_export_and_training_get_just_the_selected_rows(project, kind, monkeypatch):
    monkeypatch.chdir(project.write({"loop.py": LOOP}).root)
    settings = {"export": ["tfrecord"], "feed": {"batch_size": 1}, "train": {"function": "loop:f"}}
    data = compose(project, kind, **settings)
    exported = io.BytesIO(b"".join(Path(path).read_bytes() for path in data.files("tfrecord")))
    tables = read_tfrecord(exported, "export", data.features)
    assert [row for table in tables for row in table.to_pylist()] == data.to_arrow().to_pylist()
    model = project.materialize(train=True).train.model
    assert json.loads(Path(model).read_text()) == sorted(data.to_arrow()["v"].to_pylist())


@each_kind
def test_gc_keeps_the_parts_the_selections_and_the_dropped_rows(project, kind):
    data = compose(project, kind)
    rows, dropped = data.to_arrow(), data.dropped()
    project.materialize({"source.shard_rows": 5})
    project.materialize()
    assert gc(project.config, keep=1, unfinished_days=0).by_folder["blobs"].files > 0
    assert project.plan().is_cached
    assert verify(project.config).ok
    assert (data.to_arrow(), data.dropped()) == (rows, dropped)


@pytest.mark.parametrize(("harm", "problem"), [(flip, "damaged"), (Path.unlink, "missing")])
@pytest.mark.parametrize("kind", [kind for kind in STAGES if kind != "reads"])
def test_a_bad_selection_is_named_and_repaired(project, kind, harm, problem):
    data = compose(project, kind)
    rows, path = data.to_arrow(), selection_of(data).path
    harm(project.store / path)
    with pytest.raises(StoreError, match=f"{path} is {problem}"):
        list(data.feed(1).epoch())
    [fault] = verify(project.config).faults
    assert (fault.path, fault.problem) == (path, problem)
    assert (data.manifest.stage, "shard") in {(use.stage, use.role) for use in fault.uses}
    assert repair(project.config).ok
    assert verify(project.config).ok
    assert data.to_arrow() == rows


def test_a_damaged_whole_copy_is_removed_by_a_repair_and_made_again(project):
    data = compose(project)
    flip(Path(data.files()[0]))
    assert not verify(project.config).ok
    assert repair(project.config).ok
    assert data.to_huggingface().to_list() == project.rows()


def test_all_kinds_of_shard_are_the_same_on_s3_and_are_mended_there(project, s3, s3_prefix):
    stages = [*STAGES["concat"], *STAGES["holdout"]]
    local = compose(project, stages=stages)
    data = compose(project, stages=stages, store=s3_prefix)
    assert data.manifest.id == local.manifest.id
    assert [Path(uri).name for uri in data.files()] == [Path(uri).name for uri in local.files()]
    blob = selection_of(data)
    s3.fs.pipe_file(data.store.files.uri(blob.path), bytes(blob.size))
    verdict = repair(project.config)
    assert (verdict.ok, [fault.path for fault in verdict.faults]) == (True, [blob.path])
    gc(project.config, keep=1, unfinished_days=0)
    assert not data.store.lost(data.manifest.blobs())
    [batch] = data.feed(len(data), shuffle=False).epoch()
    assert {name: v.tolist() for name, v in batch.items()} == local.to_arrow().to_pydict()
