"""A map on the CPUs and then one on a GPU, which take about as long as each other.

That is the hardest case for overlapping them. The first keeps every core busy. The GPU is only one
that Ray counts, and the second map sleeps, as a process does while its GPU works. Ray is up and the
source is read before any clock starts. Each time of the second map includes its worker's start.
"""

import json
import os
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import shardline
from benchmarks.results import Comparison, Figure, Result, seconds
from shardline.cluster.local_ray import start_local

CORES = len(os.sched_getaffinity(0))
SHARDS, SHARD_ROWS = 32 * CORES, 100
STAGE_SECONDS, LOAD_SECONDS = 12, 1

STEPS = """
import hashlib, time

def decode(batch, seconds):
    end = time.process_time() + seconds
    while time.process_time() < end:
        hashlib.sha256(bytes(1 << 16))
    return {"pixels": [id_ * 2 for id_ in batch["id"]]}

class Model:
    def __init__(self, load_seconds, seconds):
        time.sleep(load_seconds)
        self.seconds = seconds

    def __call__(self, batch):
        time.sleep(self.seconds)
        return {"score": [pixels / 3 for pixels in batch["pixels"]]}
"""
DECODE = {
    "name": "decode",
    "map": "steps:decode",
    "args": {"seconds": STAGE_SECONDS * CORES / SHARDS},
}
SOME = {"name": "some", "where": "pixels % 20 > 0"}
MODEL = {
    "name": "model",
    "map": "steps:Model",
    "args": {"load_seconds": LOAD_SECONDS, "seconds": (STAGE_SECONDS - LOAD_SECONDS) / SHARDS},
    "gpus": 1,
}


def measure() -> Iterator[Result]:
    start_local(num_cpus=CORES, num_gpus=1)
    with tempfile.TemporaryDirectory() as folder:
        root = Path(folder)
        (root / "flows").mkdir()
        (root / "steps.py").write_text(STEPS)
        (root / "rows.csv").write_text("\n".join(["id", *map(str, range(SHARDS * SHARD_ROWS))]))
        build(root, "warm-up", [DECODE | {"args": {"seconds": 0}}, SOME])
        first, _ = build(root, "alone", [DECODE])
        second, digest = build(root, "alone", [DECODE, MODEL])
        in_turn, same = build(root, "in-turn", [DECODE, MODEL | {"overlap": False}])
        together, also_same = build(root, "together", [DECODE, MODEL])
        filtered, _ = build(root, "filtered", [DECODE, SOME, MODEL])
    if not digest == same == also_same:
        raise AssertionError("the two maps gave other rows when they overlapped")
    slower = max(first, second)
    yield Figure("the CPU map alone", first, "s")
    yield Figure("the GPU map alone", second, "s")
    yield Figure("both, against the slower alone", together / slower, "×", 1.2)
    yield Figure("the same with a `where` between them", filtered / slower, "×")
    yield Comparison("a CPU map, then a GPU map", "one after the other", together, in_turn)


def build(root: Path, store: str, stages: list[dict[str, Any]]) -> tuple[float, str]:
    """The time to build what the store lacks of the stages, and the digest of their result."""
    config = root / "job.yaml"
    source = {"splits": {"train": "rows.csv"}, "shard_rows": SHARD_ROWS}
    config.write_text(
        json.dumps({"name": "job", "store": store, "source": source, "stages": stages})
    )
    shardline.materialize(config, {"stages": []})
    return seconds(lambda: shardline.materialize(config)), shardline.open_dataset(config).digest
