"""How time and memory grow: with the rows, with the shards, and with the number of files.

The stage is so light that what shows is Shardline's own cost.
"""

import json
import re
import subprocess
import sys
import tempfile
import time
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import psutil
import pyarrow as pa
from PIL import Image
from pyarrow import csv

import shardline
from benchmarks import corpus
from benchmarks.results import Figure, in_new_process, seconds
from shardline.cluster import backlog
from shardline.cluster.local_ray import start_local

ROWS = 2_000_000
STEPS = """
import pyarrow.compute as pc

def upper(batch):
    return {"text": pc.utf8_upper(batch["text"])}
"""
UPPER = {"name": "upper", "map": "steps:upper", "batch_format": "arrow"}
MATERIALIZE = "import shardline, sys; shardline.materialize(sys.argv[1])"


def measure() -> Iterator[Figure]:
    for rows in (ROWS, 10 * ROWS):
        yield from by_rows(rows)
    for shards in (100, 1000, 10_000):
        yield from in_new_process(by_shards, shards)
    yield by_files(50_000)


def by_rows(rows: int) -> Iterator[Figure]:
    """One CSV file is read, mapped and exported, in a process that starts its own Ray."""
    with project({"splits": {"train": "rows.csv"}}, [UPPER], export=["tfrecord"]) as config:
        size = write_queries(config.with_name("rows.csv"), rows)
        began = time.perf_counter()
        peaks = peak_memory([sys.executable, "-c", MATERIALIZE, str(config)])
        work = f"{rows:,} rows ({size / 1e9:.2g} GB)"
        yield Figure(f"{work}: time", time.perf_counter() - began, "s")
        for role in ("driver", "worker"):
            yield Figure(f"{work}: {role}'s peak memory", peaks[role] / 1e6, "MB")
        if len(shardline.open_dataset(config)) != rows:
            raise AssertionError(f"{work}: rows were lost")


def by_shards(shards: int) -> list[Figure]:
    """The driver's cost of a map stage. Each shard gets a task to itself, as a full one does."""
    backlog.TASK_UNITS = 1
    start_local()
    with project({"splits": {"train": "rows.csv"}, "shard_rows": 10}, [UPPER]) as config:
        write_queries(config.with_name("rows.csv"), 100)
        shardline.materialize(config, {"store": "warm-up"})
        write_queries(config.with_name("rows.csv"), 10 * shards)
        shardline.materialize(config, {"stages": []})
        began = time.process_time()
        report = shardline.materialize(config)
        spent = time.process_time() - began
        if report.stages[-1].shards_run != shards:
            raise AssertionError(f"{report.stages[-1].shards_run} shards ran, and not {shards}")
        planning = seconds(lambda: shardline.plan(config))
    # `getrusage` would give the peak of the process that started this one, if that is higher.
    peak = 1024 * int(re.findall(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())[0])
    return [
        Figure(f"{shards:,} shards: driver's CPU time a shard", 1000 * spent / shards, "ms"),
        Figure(f"{shards:,} shards: driver's peak memory", peak / 1e6, "MB"),
        Figure(f"{shards:,} shards: `plan`, less imports", planning, "s"),
    ]


def by_files(count: int) -> Figure:
    with project({"splits": {"train": "images"}}, [], cluster="inline") as config:
        for number, pixels in enumerate(corpus.image_rows(count).to_numpy_ndarray()):
            (folder := config.parent / f"images/{number % 10}").mkdir(parents=True, exist_ok=True)
            Image.fromarray(pixels).save(folder / f"{number}.png")
        time.sleep(3)  # a file that was written just now is hashed each time
        shardline.materialize(config)
        planning = seconds(lambda: shardline.plan(config))
    return Figure(f"{count:,} image files: `plan`, less imports", planning, "s")


@contextmanager
def project(source: dict, stages: list[dict], **settings: object) -> Iterator[Path]:
    """The config of a new project."""
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "flows").mkdir()
        Path(folder, "steps.py").write_text(STEPS)
        config = Path(folder, "scale.yaml")
        config.write_text(json.dumps({"name": "s", "source": source, "stages": stages, **settings}))
        yield config


def write_queries(path: Path, rows: int) -> int:
    """Write a CSV file, a part at a time, and give its size."""
    part = corpus.queries(min(rows, ROWS))
    with csv.CSVWriter(path, part.schema) as writer:
        for first in range(0, rows, len(part)):
            writer.write(part.set_column(2, "id", pa.arange(first, first + len(part))))
    return path.stat().st_size


def peak_memory(command: list[str]) -> Counter[str]:
    """Run a command, and give the largest resident size of it and of any Ray worker under it."""
    peaks = Counter[str]()
    driver = psutil.Popen(command)
    while driver.poll() is None:
        with suppress(psutil.NoSuchProcess):
            workers = [p for p in driver.children(recursive=True) if p.name().startswith("ray::")]
            for role, process in [("driver", driver), *(("worker", p) for p in workers)]:
                peaks[role] = max(peaks[role], process.memory_info().rss)
        time.sleep(0.1)
    if driver.returncode:
        raise subprocess.CalledProcessError(driver.returncode, command)
    return peaks
