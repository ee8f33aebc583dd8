"""The log and tags of a store that the release made."""

import json
import tarfile

import shardline
from tests.released.make import ARCHIVE
from tests.released.observe import CONFIGS


def test_its_version_is_listed_and_a_tag_shuts_out_the_released_gc(project):
    with tarfile.open(ARCHIVE) as archive:
        archive.extractall(project.root, filter="data")
    config, marker = project.root / CONFIGS[0], project.store / "shardline.json"
    expected = json.loads((project.root / "expected.json").read_text())[CONFIGS[0]]

    version, *_ = shardline.log(config)
    data = shardline.open_dataset(config, "test", version=version.date)
    assert data.to_arrow().to_pylist() == expected["datasets"]["tfrecord/test"]["rows"]
    assert version.model
    assert json.loads(marker.read_text()) == {"format": 1}

    assert shardline.tag(config, "v1").id == version.id
    assert json.loads(marker.read_text()) == {"format": 2}
