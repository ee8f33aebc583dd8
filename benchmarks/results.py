"""What a benchmark reports: a ratio to a peer in the same run, or a figure that stands alone."""

import multiprocessing
import os
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass
from importlib import import_module
from typing import TypeVar

T = TypeVar("T")


@dataclass(frozen=True)
class Comparison:
    """One job, in seconds, done by Shardline and by a peer. With `rows`, it is shown as a rate."""

    work: str
    peer: str
    ours: float
    theirs: float
    rows: int | None = None
    target: float | None = None

    @property
    def ratio(self) -> float:
        """How many times as fast as the peer Shardline is."""
        return self.theirs / self.ours

    @property
    def missed(self) -> bool:
        return self.target is not None and self.ratio < self.target


@dataclass(frozen=True)
class Figure:
    """A cost that has no peer. It meets its target by staying at or under `limit`."""

    work: str
    value: float
    unit: str
    limit: float | None = None

    @property
    def missed(self) -> bool:
        return self.limit is not None and self.value > self.limit


Result = Comparison | Figure


def in_new_process(function: Callable[..., T], *arguments: object) -> T:
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as process:
        return process.submit(function, *arguments).result()


def results_of(name: str) -> list[Result]:
    """Run the benchmark of this name. From here on, all that is printed goes to standard error."""
    os.dup2(2, 1)
    return list(import_module(f"benchmarks.{name}").measure())


def seconds(job: Callable[[], object]) -> float:
    began = time.perf_counter()
    job()
    return time.perf_counter() - began


def best_seconds(jobs: dict[str, Callable[[], object]], rounds: int = 3) -> dict[str, float]:
    """Each job's best wall time. The jobs take turns, so that a busy spell hits all of them."""
    times = [{name: seconds(job) for name, job in jobs.items()} for _ in range(rounds)]
    return {name: min(round_[name] for round_ in times) for name in jobs}
