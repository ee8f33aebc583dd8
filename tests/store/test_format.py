"""A store of format 1 stays one until it gets a shard that the release could not read."""

import json
import tarfile

import pytest

import shardline
from shardline.api.gc import gc
from tests.released.make import ARCHIVE
from tests.released.observe import CONFIGS


@pytest.fixture
def config(project):
    with tarfile.open(ARCHIVE) as archive:
        archive.extractall(project.root, filter="data")
    return project.root / CONFIGS[0]


def marked(project):
    return json.loads((project.store / "shardline.json").read_text())["format"]


def test_a_run_with_nothing_to_do_and_its_readers_leave_the_format_alone(project, config):
    assert shardline.materialize(config).is_cached
    assert shardline.open_dataset(config, "train").files()
    gc(config)
    assert marked(project) == 1


def test_the_first_new_shard_raises_the_format_even_if_its_run_fails(project):
    project.data([{"v": 1}]).map("def f(batch): return {'w': [1 // v for v in batch['v']]}")
    project.materialize()
    project.write({".shardline/shardline.json": '{"format": 1}'})
    project.data([{"v": 1}], [{"v": 0}])
    with pytest.raises(shardline.StageError):
        project.materialize()
    assert marked(project) == 2


def test_an_edit_to_a_store_that_the_release_made_raises_its_format(project, config):
    shardline.materialize(config, {"source.shard_rows": 7})
    assert marked(project) == 2
