"""Whole commands, from the shell's point of view: with `shardline up`, and from a cold start."""

import json
import os
import signal
import subprocess
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from itertools import takewhile
from typing import NamedTuple

from benchmarks.results import Comparison, Figure, Result, best_seconds, seconds
from benchmarks.text_job import ROWS, TextJob, text_job
from shardline.cluster.services import find_services
from shardline.orchestration.server import QUIET_PREFECT

SETTLE_SECONDS = 5
BY_HAND = "Prefect's own server, then Ray"

EMPTY_FLOW = """
from prefect import flow, task

@task
def stage(): pass

@flow
def empty():
    for _ in range(2):
        stage.submit().wait()

empty()
"""
ONE_RAY_TASK = """
from shardline.cluster.local_ray import import_ray, start_local

start_local()
ray = import_ray(loopback=True)
ray.get(ray.remote(lambda: None).remote())
"""
WITH_DATASETS = """
import sys, tempfile, datasets
from tokenizing import Plain

with tempfile.TemporaryDirectory() as cache:
    rows = datasets.Dataset.from_parquet("in/*.parquet", cache_dir=cache)
    rows.map(Plain(sys.argv[1]), batched=True)
"""
ONE_RECORD = "import pyarrow, shardline; shardline.write_tfrecord(pyarrow.table({'a': [1]}), 'a')"


class Times(NamedTuple):
    """The seconds until a command's answer is on the screen, and until it has ended."""

    answer: float
    exit: float


def measure() -> Iterator[Result]:
    os.environ.pop("PREFECT_API_URL", None)
    os.environ.update(QUIET_PREFECT, PREFECT_SERVER_EPHEMERAL_STARTUP_TIMEOUT_SECONDS="180")
    with text_job(1000, files=1) as small, text_job(ROWS, files=1000) as large:
        os.environ["PREFECT_HOME"] = small.new_folder()
        yield from cold_start(small)
        with up(large) as api:
            yield from nothing_changed(large, api)


def cold_start(job: TextJob) -> Iterator[Result]:
    """So few rows that the time is all start-up."""
    work = partial(shardline, job, "run", "--force", "tokenize", expect="ran")
    first = work()
    yield Figure("cold `run`, the first ever, to its answer", first.answer, "s")
    yield Figure("the same to its exit, with Prefect's database made", first.exit, "s")
    sides = {
        "cold `run`": work,
        "cold `run`, all cached": partial(shardline, job, "run", expect="cached"),
        "`plan`": partial(shardline, job, "plan", expect="cached"),
        BY_HAND: partial(python, job, EMPTY_FLOW + ONE_RAY_TASK),
        "a datasets.map script": partial(python, job, WITH_DATASETS, job.tokenizer),
    }
    rounds = [{name: side() for name, side in sides.items()} for _ in range(2)]
    answer = {name: min(times[name].answer for times in rounds) for name in sides}
    end = {name: min(times[name].exit for times in rounds) for name in sides}
    for ours, peer in [("cold `run`", BY_HAND), ("cold `run`, all cached", "`plan`")]:
        for theirs in (peer, "a datasets.map script"):
            yield Comparison(f"{ours}, to its answer", theirs, answer[ours], answer[theirs])
            yield Comparison(f"{ours}, to its exit", theirs, end[ours], end[theirs])

    write = partial(python, job, ONE_RECORD, NUMBA_CACHE_DIR=job.new_folder())
    compiling, cached = seconds(write), seconds(write)
    yield Comparison("first TFRecord in a process", "ours, compiling kernels", cached, compiling)


def nothing_changed(job: TextJob, api: str) -> Iterator[Result]:
    first = seconds(partial(shardline, job, "run", expect="ran"))
    sides = {
        "plan": partial(shardline, job, "plan", expect="cached"),
        "run": partial(shardline, job, "run", expect="cached"),
        "empty": partial(python, job, EMPTY_FLOW, PREFECT_API_URL=api),
    }
    times = best_seconds(sides, rounds=5)
    for command, limit in [("plan", 1), ("run", 3)]:
        work = f"`{command}`, 1,000 unchanged files"
        yield Comparison(work, "our first run", times[command], first)
        yield Figure(work, times[command], "s", limit)
    yield Comparison(work, "an empty Prefect flow", times["run"], times["empty"])


@contextmanager
def up(job: TextJob) -> Iterator[str]:
    """The address of the Prefect API of a `shardline up` that has come to rest."""
    command = [sys.executable, "-m", "shardline", "up", "--prefect-port=0", "--dashboard-port=0"]
    with subprocess.Popen(command, cwd=job.root) as process:
        try:
            while not (services := find_services(job.root)):
                if process.poll() is not None:
                    raise RuntimeError("`shardline up` has ended.")
                time.sleep(0.2)
            time.sleep(SETTLE_SECONDS)
            yield services.prefect_api
        finally:
            process.send_signal(signal.SIGTERM)


def shardline(job: TextJob, command: str, *options: str, expect: str) -> Times:
    arguments = [sys.executable, "-m", "shardline", command, job.config, "--json", *options]
    began = time.perf_counter()
    with subprocess.Popen(arguments, stdout=subprocess.PIPE) as process:
        text = b"".join(takewhile(lambda line: line != b"}\n", process.stdout)) + b"}"
        answered = time.perf_counter()
    times = Times(answered - began, time.perf_counter() - began)
    if process.returncode:
        raise subprocess.CalledProcessError(process.returncode, arguments)
    if (status := json.loads(text)["stages"][-1]["status"]) != expect:
        raise AssertionError(f"`shardline {command}` says {status}, and not {expect}")
    return times


def python(job: TextJob, code: str, *arguments: str, **environment: str) -> Times:
    command, env = [sys.executable, "-c", code, *arguments], os.environ | environment
    took = seconds(partial(subprocess.run, command, cwd=job.root, env=env, check=True))
    return Times(took, took)
