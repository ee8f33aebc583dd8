"""Ways to look at a store, and to harm it."""

import os
import time
from pathlib import Path


def files(project):
    return {path for path in project.store.rglob("*") if path.is_file()}


def shard(project, index, stage=None):
    return Path(project.open(stage=stage).files()[index])


def flip(path):
    data = bytearray(path.read_bytes())
    data[-12] ^= 1
    path.write_bytes(data)


def age(paths, seconds):
    then = time.time() - seconds
    for path in paths:
        os.utime(path, (then, then))
