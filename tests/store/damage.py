"""Ways to look at a store, and to harm it."""

import os
import time


def files(project):
    return {path for path in project.store.rglob("*") if path.is_file()}


def shard(project, index, stage=None):
    """The blob of the shard's last column, which is the stage's own."""
    data = project.open(stage=stage)
    part, _ = data.manifest.shards[index].place(data.schema.names[-1])
    return project.store / part.blob.path


def flip(path):
    data = bytearray(path.read_bytes())
    data[-12] ^= 1
    path.write_bytes(data)


def age(paths, seconds):
    then = time.time() - seconds
    for path in paths:
        os.utime(path, (then, then))
