"""What a user can see of a built project. The release and today's code both run this."""

import hashlib
import json
from pathlib import Path

import shardline

CONFIGS = ("configs/reviews.yaml", "configs/readings.yaml")
FEEDS = {
    "shuffled": {"seed": 3},
    "second rank": {"seed": 3, "rank": 1, "world_size": 2},
    "a few shards at once": {"shards_at_once": 2},
    "in order": {"shuffle": False, "drop_remainder": False},
}


def observe(config):
    """JSON values for each stage and split that gives rows."""
    seen = {}
    for stage in shardline.plan(config).stages:
        if stage.name not in ("labels", "vocabulary", "moments"):
            data = shardline.open_dataset(config, stage.split, stage.name)
            seen[f"{stage.name}/{stage.split}"] = _of_dataset(data, stage.name == "tfrecord")
    return json.loads(json.dumps(seen))


def manifest_ids(report):
    return {f"{s.name}/{s.split}": Path(s.manifest).stem for s in report.stages}


def _of_dataset(data, is_export):
    seen = {
        "digest": data.digest,
        "schema": [f"{field.name}: {field.type}" for field in data.schema],
        "rows": data.to_arrow().to_pylist(),
        "set aside": data.set_aside().to_pylist(),
    }
    if is_export:
        files = map(Path, data.files("tfrecord"))
        seen["tfrecords"] = [hashlib.sha256(file.read_bytes()).hexdigest() for file in files]
        seen["features"] = data.features
        seen["batches"] = {name: _order(data.feed(4, **options)) for name, options in FEEDS.items()}
    return seen


def _order(feed):
    return [[batch["id"].tolist() for batch in feed.epoch(epoch)] for epoch in (0, 1)]
