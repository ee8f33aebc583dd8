"""Dedup against datatrove and DuckDB, a file added, and memory at ten times the rows.

Times are of the CPU, in all threads, with `cluster: inline` and the kernels compiled.
"""

import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from pathlib import Path

import duckdb
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

import shardline
from benchmarks import corpus
from benchmarks.curation_texts import first_bytes, prose, source_code, write_jsonl
from benchmarks.results import Comparison, Figure, Result
from benchmarks.scale import MATERIALIZE, peak_memory, project

DATATROVE = Path(".bench/datatrove/bin/python")
TEXT_BYTES = 16_000_000
ROWS = 1_000_000
FILE_ROWS = 200_000
ROUNDS = 3
EXACT = {"name": "exact", "dedup": {"key": ["text"]}}
NEAR = {"name": "near", "dedup": {"near": "text"}}
FIRST_COPIES = "SELECT * FROM input WHERE id IN (SELECT min(id) FROM input GROUP BY text)"


def measure() -> Iterator[Result]:
    for name, texts in {"source code": source_code, "prose": prose}.items():
        yield from near(name, first_bytes(texts(), TEXT_BYTES))
    files = pa.array(first_bytes(source_code(), 6 * TEXT_BYTES))
    queries = short_texts(ROWS)
    yield exact("source files", files)
    yield exact("short rows", queries)
    for stage in (NEAR, EXACT):
        yield file_added("source files", files, stage)
        yield file_added("short rows", queries, stage)
    for stage, rows in ((NEAR, FILE_ROWS), (EXACT, ROWS)):
        yield from memory(stage, rows)
        yield from memory(stage, 10 * rows)


def near(name: str, texts: list[str]) -> Iterator[Result]:
    """Both sides begin with the JSONL file."""
    with project({"splits": {"train": "in/*.jsonl"}}, [NEAR], cluster="inline") as config:
        write_jsonl(config.parent / "in/0.jsonl", texts)
        ours = min(first_run(config, is_read=False) for _ in range(ROUNDS))
        kept = shardline.materialize(config).stages[-1].rows
        theirs, they_kept = with_datatrove(config.with_name("in"))
    yield Comparison(f"near dedup, {name}", "datatrove", ours, theirs, target=30)
    yield Figure(f"near dedup, {name}: given", len(texts), "rows")
    yield Figure(f"near dedup, {name}: we keep", kept, "rows")
    yield Figure(f"near dedup, {name}: datatrove keeps", they_kept, "rows")


def with_datatrove(folder: Path) -> tuple[float, int]:
    script = Path(__file__).with_name("curation_datatrove.py")
    command = [DATATROVE, "-P", script, folder, folder.with_name("out")]
    seconds, kept = subprocess.check_output(command).split()
    return float(seconds), int(kept)


def exact(name: str, texts: pa.Array) -> Comparison:
    """Both sides begin with Arrow. DuckDB's result stays in memory, and ours is stored."""
    table, database = numbered(texts), duckdb.connect(config={"threads": 1})
    database.register("input", table)
    query = database.sql(FIRST_COPIES)
    with project({"splits": {"train": "*.parquet"}}, [EXACT], cluster="inline") as config:
        pq.write_table(table, config.with_name("0.parquet"))
        rounds = [(first_run(config), cpu_seconds(query.to_arrow_table)) for _ in range(ROUNDS)]
        shardline.materialize(config)
        kept = shardline.open_dataset(config).to_arrow()["id"]
        if not kept.equals(query.to_arrow_table()["id"]):
            raise AssertionError(f"exact dedup of {name}: DuckDB kept other rows")
    ours, theirs = np.min(rounds, axis=0)
    return Comparison(f"exact dedup, {name}", "DuckDB, one thread", ours, theirs, target=0.33)


def file_added(name: str, texts: pa.Array, stage: dict) -> Comparison:
    """Whole builds, from the Parquet files on."""
    work = f"{stage['name']} dedup, {name}, one file added to 100"
    table, each = numbered(texts), len(texts) // 101
    with project({"splits": {"train": "*.parquet"}}, [stage], cluster="inline") as config:
        for number in range(100):
            pq.write_table(
                table.slice(number * each, each), config.with_name(f"{number:03}.parquet")
            )
        time.sleep(3)  # a file that was written just now is hashed each time
        first = cpu_seconds(lambda: shardline.materialize(config))
        pq.write_table(table.slice(100 * each, each), config.with_name("100.parquet"))
        began = time.process_time()
        hashed = shardline.materialize(config).stages[-1].rows_run
        again = time.process_time() - began
    if hashed != each:
        raise AssertionError(f"{work}: {hashed} rows were hashed, and {each} are new")
    return Comparison(work, "our first run", again, first, target=10)


def memory(stage: dict, rows: int) -> Iterator[Figure]:
    """In a process that starts its own Ray."""
    with project({"splits": {"train": "*.parquet"}}, [stage]) as config:
        for seed, first in enumerate(range(0, rows, FILE_ROWS)):
            table = numbered(short_texts(FILE_ROWS, seed), first)
            pq.write_table(table, config.with_name(f"{seed:03}.parquet"))
        peaks = peak_memory([sys.executable, "-c", MATERIALIZE, str(config)])
    for role in ("driver", "worker"):
        work = f"{stage['name']} dedup, {rows:,} rows: {role}'s peak memory"
        yield Figure(work, peaks[role] / 1e6, "MB")


def short_texts(count: int, seed: int = 0) -> pa.Array:
    """Two queries in each row. About a fifth of the rows repeat an earlier one."""
    random, queries = np.random.default_rng(seed), corpus.queries(100_000)["text"].unique()
    pairs = random.integers(len(queries), size=(2, 2 * count))
    chosen = pairs[:, random.integers(2 * count, size=count)]
    return pc.binary_join_element_wise(*map(queries.take, chosen), " ")


def numbered(texts: pa.Array, first: int = 0) -> pa.Table:
    return pa.table({"id": pa.arange(first, first + len(texts)), "text": texts})


def first_run(config: Path, *, is_read: bool = True) -> float:
    """The time of a build in a new store, in which the source `is_read` already."""
    with tempfile.TemporaryDirectory() as store:
        if is_read:
            shardline.materialize(config, {"store": store, "stages": []})
        return cpu_seconds(lambda: shardline.materialize(config, {"store": store}))


def cpu_seconds(job: Callable[[], object]) -> float:
    began = time.process_time()
    job()
    return time.process_time() - began
