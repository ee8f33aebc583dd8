import json

from shardline import Dataset
from shardline.digests import digest_bytes


def test_a_manifests_id_is_that_of_its_stored_bytes(project):
    project.data([{"v": 1}]).materialize()
    fields = json.loads(project.open().manifest.encode()) | {"note": "of another writer"}
    text = json.dumps(fields, indent=1, sort_keys=True).encode()
    path = project.store / f"manifests/{digest_bytes(text)}.json"
    path.write_bytes(text)
    assert Dataset.open(path).manifest_uri == str(path)
