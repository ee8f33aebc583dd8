"""The contract between the driver, which knows what is to be done, and a worker, which does it."""

import os
import sys
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any, Protocol

from shardline.store import Record, Shard, Store

_SET_BY_RAY = ("RAY_", "CUDA_VISIBLE_DEVICES", "OMP_NUM_THREADS")


@dataclass(frozen=True)
class Site:
    """Where a run's project and store are, as a worker needs to know it.

    In a preview, reading a file or a generator stops once it has given `source_rows`.
    """

    run_id: str
    root: Path
    store_uri: str
    source_rows: int | None = None
    environment: Mapping[str, str] | None = field(default=None, repr=False, compare=False)

    def enter(self) -> None:
        """Called on a Ray worker, before any work.

        The workers of `shardline up` began in another shell. They take the driver's `environment`,
        as those of an embedded Ray inherit it.
        """
        if self.environment is None:
            return
        for name in {*os.environ, *self.environment}:
            if name.startswith(_SET_BY_RAY):
                continue
            if name in self.environment:
                os.environ[name] = self.environment[name]
            else:
                del os.environ[name]
        folders = self.environment.get("PYTHONPATH", "").split(os.pathsep)
        sys.path[:0] = [folder for folder in folders if folder and folder not in sys.path]

    @cached_property
    def store(self) -> Store:
        return Store(self.store_uri)


@dataclass(frozen=True)
class Unit:
    """The smallest piece of work that is cached. `key` covers all that decides its result."""

    key: str
    input: Any
    size: int


class Job(Protocol):
    """What a stage does to each of its units. It travels to the workers, so it holds no rows."""

    def __call__(self, input: Any, site: Site, /) -> Record: ...


def perform(job: Job, site: Site, units: Sequence[Unit], force: bool) -> list[Record]:
    """Do each unit and commit it at once, unless another run or an earlier try has done so."""
    records = []
    for unit in units:
        done = None if force else site.store.lookup([unit.key]).get(unit.key)
        records.append(done or site.store.commit(unit.key, job(unit.input, site), replace=force))
    return records


def name_rows(shard: Shard, start: int = 0, stop: int | None = None) -> str:
    """Rows of a shard as the user can find them, counted from 1 and without a header."""
    offset = shard.first_row or 0
    first, last = offset + start + 1, offset + (shard.rows if stop is None else stop)
    rows = f"row {first}" if first == last else f"rows {first} to {last}"
    if shard.first_row is None:
        return f"{rows} of a shard that earlier stages made from {shard.origin}"
    return f"{rows} of {shard.origin}"
