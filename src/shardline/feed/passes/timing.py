"""Where a pass's time went."""

import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass


@dataclass(frozen=True)
class Timing:
    """A pass so far, on one rank. All but `rows` are seconds.

    `seconds` runs from the first request to the latest batch, and the NumPy or torch consumer spent
    `waiting` of them blocked, of which `starting` were for the first batch. The four kinds of work
    are summed over threads, and include batches made ahead. Pages of a mapped shard come in when
    touched, which counts under `gather`.
    """

    rows: int = 0
    seconds: float = 0.0
    waiting: float = 0.0
    read: float = 0.0
    gather: float = 0.0
    collate: float = 0.0
    augment: float = 0.0
    starting: float = 0.0


class Clock:
    """Adds up one pass's `Timing`. Any thread may report work; one hands the batches over."""

    def __init__(self) -> None:
        self._started = self._latest = time.perf_counter()
        self._rows = 0
        self._waiting = self._starting = 0.0
        self._work = dict.fromkeys(("read", "gather", "collate", "augment"), 0.0)
        self._lock = threading.Lock()

    def __reduce__(self) -> tuple[type, tuple[()]]:
        return Clock, ()

    @contextmanager
    def doing(self, work: str) -> Iterator[None]:
        started = time.perf_counter()
        yield
        with self._lock:
            self._work[work] += time.perf_counter() - started

    def hand_over(self, rows: int, asked_at: float | None = None) -> None:
        self._latest = time.perf_counter()
        self._rows += rows
        if asked_at is not None:
            self._waiting += self._latest - asked_at
            self._starting = self._starting or self._waiting

    @property
    def timing(self) -> Timing:
        seconds = self._latest - self._started
        return Timing(self._rows, seconds, self._waiting, **self._work, starting=self._starting)
