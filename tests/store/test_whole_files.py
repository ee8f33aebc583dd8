"""`files()` and `to_huggingface()` give each shard as one file, however it is stored."""

import pickle
import time
from pathlib import Path

import pyarrow as pa
import pytest

from shardline.api.gc import gc
from shardline.errors import StoreError
from shardline.store import Store
from tests.store.composed import ROWS, STAGES, compose, rows_in
from tests.store.damage import age, files, flip
from tests.store.test_reading import refuse_writes

DAY = 24 * 60 * 60


@pytest.mark.parametrize("kind", STAGES)
def test_files_hold_just_the_rows_and_columns_of_their_shards(project, kind):
    data = compose(project, kind)
    assert rows_in(data.files()) == data.to_arrow().to_pylist()
    assert {pa.ipc.open_stream(path).schema for path in data.files()} == {data.schema}


def test_a_blob_with_more_columns_than_its_shard_is_not_given(project):
    data = compose(
        project, stages=[{"name": "m", "map": "steps:narrow", "remove_columns": ["text"]}]
    )
    assert rows_in(data.files()) == [{"v": row["v"]} for row in ROWS]


def test_a_huggingface_dataset_has_the_selected_rows_and_pickles(project):
    data = compose(project)
    assert pickle.loads(pickle.dumps(data.to_huggingface())).to_list() == project.rows()


def test_a_whole_shard_is_neither_read_nor_copied(project, monkeypatch):
    compose(project)
    data, before = project.open(stage="source"), files(project)
    monkeypatch.delattr(Store, "local")
    assert len(data.files()) == 2
    assert files(project) == before


def test_a_copy_is_made_once_and_again_if_it_is_lost(project):
    data = compose(project)
    paths = data.files()
    before = {path: path.stat().st_mtime_ns for path in files(project)}
    assert project.open().files() == paths
    assert {path: path.stat().st_mtime_ns for path in files(project)} == before
    Path(paths[0]).unlink()
    assert rows_in(data.files()) == project.rows()


def test_a_damaged_part_is_named_and_not_copied(project):
    data = compose(project)
    flip(path := project.store / data.manifest.shards[0].parts[0].blob.path)
    with pytest.raises(StoreError, match=f"{path.name} is damaged"):
        data.files()


def test_gc_keeps_a_copy_for_a_week_after_it_was_last_asked_for(project, monkeypatch):
    data = compose(project)
    with monkeypatch.context() as past:
        past.setattr(time, "gmtime", lambda: time.localtime(0))
        paths = list(map(Path, data.files()))
    age(files(project), 8 * DAY)
    data.files()
    age(paths, 8 * DAY)
    gc(project.config)
    assert all(path.exists() for path in paths)
    age(files(project), 8 * DAY)
    gc(project.config)
    assert not any(path.exists() for path in paths)


def test_the_copies_of_a_read_only_store_go_to_the_cache_folder(project, monkeypatch, tmp_path):
    monkeypatch.setenv("SHARDLINE_CACHE_DIR", str(tmp_path / "cache"))
    data = compose(project)
    stored = project.open(stage="some").files()
    refuse_writes(project)
    assert project.open(stage="some").files() == stored
    assert all(Path(path).is_relative_to(tmp_path / "cache") for path in data.files())
    assert rows_in(data.files()) == data.to_arrow().to_pylist()
