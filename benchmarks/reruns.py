"""What a second run costs: after a file is added to 100, and after `kill -9` at 80% of the first.

Each side keeps the store or cache of its first run.
"""

import multiprocessing
import os
import signal
import time
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path

import datasets
import numpy as np
import pyarrow.parquet as pq

from benchmarks import corpus, tokenizing
from benchmarks.results import Comparison, in_new_process, seconds
from benchmarks.text_job import BATCH_ROWS, CORES, ROWS, TextJob, check_same, text_job
from shardline.cluster.local_ray import start_local

Run = Callable[[], object]

FILES = 100
ROUNDS = 3
PEER = f"datasets.map, num_proc={CORES}"


def measure() -> Iterator[Comparison]:
    with start_local() as cluster:
        with text_job(ROWS, FILES) as job:
            yield Comparison("one file added to 100", PEER, *after_new_files(job), target=20)
        with text_job(ROWS, FILES) as job:
            address, work = cluster.address_info["gcs_address"], "rerun after a kill at 80%"
            times = np.min([after_a_kill(job, address, warm) for _ in range(2)], axis=0)
            yield Comparison(work, PEER, *times, target=4)
            yield Comparison(f"{work}, in a new process", PEER, *after_a_kill(job, address, cold))


def after_new_files(job: TextJob) -> np.ndarray:
    store, cache = job.new_folder(), job.new_folder()
    sides = partial(job.materialize, store), partial(job.with_datasets, cache, CORES)
    for first_run in sides:
        first_run()
    size, times = ROWS // FILES, []
    rows = corpus.queries(ROWS + ROUNDS * size)
    for number in range(FILES, FILES + ROUNDS):
        pq.write_table(rows.slice(number * size, size), job.root / f"in/{number:05}.parquet")
        times.append(list(map(seconds, sides)))
    check_same(PEER, sides[1]().data.table, job.rows(store))
    return np.min(times, axis=0)


def after_a_kill(job: TextJob, address: str, timed: Callable[[Run], float]) -> list[float]:
    store, cache, marks = job.new_folder(), job.new_folder(), Path(job.new_folder(), "marks")
    stage = {"stages.tokenize.map": "tokenizing:Tallied", "stages.tokenize.args.marks": str(marks)}
    ours = partial(job.materialize, store, cluster=address, **stage)
    theirs = partial(with_datasets, job, cache, marks)
    times = []
    for run in (ours, theirs):
        kill_at_80_percent(run, marks)
        times.append(timed(run))
    check_same(PEER, theirs().data.table, job.rows(store, **stage))
    return times


def warm(run: Run) -> float:
    """In this process, with imports done and with Ray workers that have served it before."""
    with text_job(8 * BATCH_ROWS * CORES, files=8 * CORES) as other:
        other.materialize(other.new_folder())
    return seconds(run)


def cold(run: Run) -> float:
    """With the imports, and for Shardline with connecting to Ray and starting its workers."""
    return seconds(partial(in_new_process, run))


def with_datasets(job: TextJob, cache: str, marks: Path) -> datasets.Dataset:
    return job.with_datasets(cache, CORES, tokenizing.Tallied(job.tokenizer, marks))


def kill_at_80_percent(run: Run, marks: Path) -> None:
    """Begin `run` in a new process, and kill that and its children on their way through it."""
    marks.write_text("")
    goal = 0.8 * ROWS / BATCH_ROWS
    process = multiprocessing.get_context("spawn").Process(target=in_own_group, args=[run])
    process.start()
    while marks.stat().st_size < goal:
        if not process.is_alive():
            raise RuntimeError("The run ended before it could be killed.")
        time.sleep(0.005)
    os.killpg(process.pid, signal.SIGKILL)
    process.join()
    time.sleep(1)
    if marks.stat().st_size > goal * 1.02:
        raise AssertionError("The work went on after the kill.")


def in_own_group(run: Run) -> None:
    os.setsid()
    run()
