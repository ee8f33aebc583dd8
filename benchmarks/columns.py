"""What the engine adds to light work: two new columns and a filter, on the rows of one CSV file.

Each side reads the file, computes and stores the result, in this process. Times are of the CPU,
in all threads. A copy is the size of the result with no row dropped, as an Arrow file.
"""

import json
import tempfile
import time
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path

import numpy as np
import polars as pl
import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import csv

import shardline
from benchmarks import corpus
from benchmarks.results import Figure
from shardline.formats.arrow import read_arrow

ROWS = 2_000_000
ROUNDS = 3
SHORTEST = 30
PLAIN = "a plain pyarrow script"

STEPS = f"""
import pyarrow.compute as pc

def length(batch):
    return {{"length": pc.utf8_length(batch["text"])}}

def total(batch):
    return {{"total": pc.multiply(batch["price"], batch["count"])}}

def is_long(batch):
    return pc.greater_equal(batch["length"], {SHORTEST})

def keep_long(batch):
    return batch.filter(is_long(batch))
"""
BY_COLUMN = [
    {"name": "length", "map": "steps:length", "reads": ["text"]},
    {"name": "total", "map": "steps:total", "reads": ["price", "count"]},
    {"name": "long", "filter": "steps:is_long", "reads": ["length"]},
]
WHOLE = [{"name": name, "map": f"steps:{name}"} for name in ("length", "total", "keep_long")]
JOBS = {
    "`reads`, `filter` and `cuts: content`": ("content", BY_COLUMN),
    "`reads` and `filter`": ("rows", BY_COLUMN),
    "three maps of whole rows": ("rows", WHOLE),
}


def measure() -> Iterator[Figure]:
    with tempfile.TemporaryDirectory() as folder:
        root = Path(folder)
        write_project(root, ROWS)
        sides = {PLAIN: with_pyarrow, "Polars": with_polars}
        sides |= {name: partial(with_shardline, *job) for name, job in JOBS.items()}
        copy = with_columns(root).nbytes
        rounds = [{name: cost(side, root) for name, side in sides.items()} for _ in range(ROUNDS)]
    best = {name: min(each[name] for each in rounds) for name in sides}
    for name, (seconds, size) in best.items():
        has_target = name in JOBS and JOBS[name][1] is BY_COLUMN
        yield Figure(f"{name}: CPU", seconds, "s")
        if name != PLAIN:
            ratio = seconds / best[PLAIN][0]
            yield Figure(f"{name}: CPU against the script", ratio, "×", 2.5 if has_target else None)
        yield Figure(f"{name}: stored", size / copy, "copies", 1.2 if has_target else None)


def write_project(root: Path, rows: int) -> None:
    random = np.random.default_rng(0)
    table = corpus.queries(rows).select(["id", "text", "category"])
    table = table.append_column("price", [random.integers(100, 100_000, rows) / 100])
    table = table.append_column("count", [random.integers(1, 10, rows)])
    pl.DataFrame(table).write_csv(root / "rows.csv")
    (root / "flows").mkdir()
    (root / "steps.py").write_text(STEPS)
    with_pyarrow(root, root)


def cost(side: Callable[[Path, Path], Callable[[], pa.Table]], root: Path) -> tuple[float, int]:
    """The CPU seconds and the stored bytes of a side, which must give the script's rows."""
    (root / "rows.csv").touch()  # so that its digest is not remembered
    with tempfile.TemporaryDirectory(dir=root) as folder:
        began = time.process_time()
        result = side(root, Path(folder))
        seconds = time.process_time() - began
        size = sum(path.stat().st_size for path in Path(folder).rglob("*") if path.is_file())
        expected = read_arrow(root / "rows.arrow")
        if not result().cast(expected.schema).equals(expected):
            raise AssertionError(f"{side} gave other rows")
    return seconds, size


def with_columns(root: Path) -> pa.Table:
    table = csv.read_csv(root / "rows.csv", parse_options=csv.ParseOptions(newlines_in_values=True))
    table = table.append_column("length", pc.utf8_length(table["text"]))
    return table.append_column("total", pc.multiply(table["price"], table["count"]))


def with_pyarrow(root: Path, out: Path) -> Callable[[], pa.Table]:
    table = with_columns(root)
    table = table.filter(pc.greater_equal(table["length"], SHORTEST))
    with pa.ipc.new_stream(out / "rows.arrow", table.schema) as writer:
        writer.write_table(table)
    return partial(read_arrow, out / "rows.arrow")


def with_polars(root: Path, out: Path) -> Callable[[], pa.Table]:
    pl.scan_csv(root / "rows.csv").with_columns(
        length=pl.col("text").str.len_chars(), total=pl.col("price") * pl.col("count")
    ).filter(pl.col("length") >= SHORTEST).sink_ipc(out / "rows.arrow")
    return lambda: pl.read_ipc(out / "rows.arrow").to_arrow()


def with_shardline(cuts: str, stages: list[dict], root: Path, out: Path) -> Callable[[], pa.Table]:
    config = root / "job.yaml"
    settings = {
        "name": "job",
        "cluster": "inline",
        "store": str(out),
        "source": {"splits": {"train": "rows.csv"}, "cuts": cuts},
        "stages": [stage | {"batch_format": "arrow"} for stage in stages],
    }
    config.write_text(json.dumps(settings))
    shardline.materialize(config)
    return lambda: shardline.open_dataset(config).to_arrow()
