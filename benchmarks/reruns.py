"""What a second run costs: after a file is added to 100, and after `kill -9` at 80% of the first.

Each side keeps the store or cache of its first run, and the second is timed in a warm process.
"""

import multiprocessing
import os
import shutil
import signal
import time
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from benchmarks import corpus, tally
from benchmarks.results import Comparison, seconds
from benchmarks.text_job import BATCH_ROWS, CORES, ROWS, TextJob, check_same, local_ray, text_job

FILES = 100
ROUNDS = 3
PEER = f"datasets.map, num_proc={CORES}"


def measure() -> Iterator[Comparison]:
    with local_ray() as address:
        with text_job(ROWS, FILES) as job:
            yield Comparison("one file added to 100", PEER, *after_new_files(job), target=20)
        with text_job(ROWS, FILES) as job:
            yield Comparison(
                "rerun after a kill at 80%", PEER, *after_kills(job, address), target=4
            )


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


def after_kills(job: TextJob, address: str) -> np.ndarray:
    shutil.copy(tally.__file__, job.root)
    times = []
    for _ in range(ROUNDS):
        store, cache, marks = job.new_folder(), job.new_folder(), Path(job.new_folder(), "marks")
        stage = {"stages.tokenize.map": "tally:Tallied", "stages.tokenize.args.marks": str(marks)}
        ours = partial(job.materialize, store, cluster=address, **stage)
        theirs = partial(with_datasets, job, cache, marks)
        times.append([seconds(killed_at_80_percent(run, marks)) for run in (ours, theirs)])
    check_same(PEER, theirs(), job.rows(store, **stage))
    return np.min(times, axis=0)


def with_datasets(job: TextJob, cache: str, marks: Path) -> pa.Table:
    return job.with_datasets(cache, CORES, tally.Tallied(corpus.tokenizer_file(), marks)).data.table


def killed_at_80_percent(run: Callable[[], object], marks: Path) -> Callable[[], object]:
    """`run`, after a process and its children have been killed on their way through it."""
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
    return run


def in_own_group(run: Callable[[], object]) -> None:
    os.setsid()
    run()
