"""How time and memory grow: with the rows, with the shards, and with the number of files.

The stages are so light, or their shards so small, that what shows is Shardline's own cost.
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
from typing import NamedTuple
from unittest.mock import patch

import psutil
import pyarrow as pa
from PIL import Image
from pyarrow import csv

import shardline
from benchmarks import corpus
from benchmarks.results import Figure, in_new_process, seconds
from shardline.cluster.local_ray import start_local
from shardline.cluster.scheduling import backlog
from shardline.tables import exchange

ROWS = 2_000_000
STEPS = """
import pyarrow.compute as pc

def upper(batch):
    return {"text": pc.utf8_upper(batch["text"])}
"""
UPPER = {"name": "upper", "map": "steps:upper", "batch_format": "arrow"}
STAGES = {
    "map": UPPER,
    "exact dedup": {"name": "unique", "dedup": {"key": ["text"]}},
    "near dedup": {"name": "distinct", "dedup": {"near": "text"}},
}
SMALL_SHARDS = {"splits": {"train": "rows.csv"}, "shard_rows": 10}
RELEASED = 2.3, 5, 1.4  # for a map: ms and kB a shard, and the seconds of a plan
MATERIALIZE = "import shardline, sys; shardline.materialize(sys.argv[1])"


def measure() -> Iterator[Figure]:
    for rows in (ROWS, 10 * ROWS):
        yield from by_rows(rows)
    yield from by_shards("map", 1000, 10_000)
    for kind in ("exact dedup", "near dedup"):
        yield from by_shards(kind, 200, 3000)
        yield from in_new_process(by_partitions, kind, 500)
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


def by_shards(kind: str, few: int, many: int) -> Iterator[Figure]:
    """What a shard costs the driver. Its memory is the slope between two sizes."""
    small, large = (in_new_process(drive, kind, shards) for shards in (few, many))
    cpu, memory, planning = RELEASED if kind == "map" else (None, None, None)
    work, slope = f"{kind}, {many:,} shards", (large.peak - small.peak) / (many - few)
    yield Figure(f"{work}: driver's CPU time a shard", 1000 * large.cpu / many, "ms", cpu)
    yield Figure(f"{work}: driver's memory a shard", slope / 1e3, "kB", memory)
    yield Figure(f"{work}: driver's peak memory", large.peak / 1e6, "MB")
    yield Figure(f"{work}: `plan`, less imports", large.planning, "s", planning)


class Costs(NamedTuple):
    cpu: float
    peak: int
    planning: float


def drive(kind: str, shards: int) -> Costs:
    """One stage on Ray. Each shard gets a task to itself, as a full one does."""
    backlog.TASK_UNITS = 1
    start_local()
    with project(SMALL_SHARDS, [STAGES[kind]]) as config:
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
    return Costs(spent, peak, planning)


def by_partitions(kind: str, shards: int) -> list[Figure]:
    """The workers' cost of each partition's opening each shard's summary, with hardly any rows.

    Smaller partitions have dedup decide again, from the summaries that it has.
    """
    figures = []
    with project(SMALL_SHARDS, [STAGES[kind]], cluster="inline") as config:
        write_queries(config.with_name("rows.csv"), 10 * shards)
        kept = shardline.materialize(config).stages[-1].rows
        began = time.process_time()
        shardline.materialize(config)
        idle = time.process_time() - began
        for partitions in (16, 64):
            with patch.object(exchange, "partitions_for", return_value=partitions):
                began = time.process_time()
                last = shardline.materialize(config).stages[-1]
                spent = time.process_time() - began - idle
            if (last.status, last.rows) != ("ran", kept):
                raise AssertionError(f"{kind}: {partitions} partitions gave {last}")
            work = f"{kind}, {partitions} partitions of {shards:,} shards: CPU time a pair"
            figures.append(Figure(work, 1e6 * spent / partitions / shards, "µs"))
    return figures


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
