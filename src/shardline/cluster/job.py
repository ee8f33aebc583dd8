"""The contract between the driver, which knows what is to be done, and a worker, which does it."""

import os
import socket
import sys
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property, lru_cache
from pathlib import Path
from typing import Any, Protocol

from shardline.cluster.failures.printed import keeping_printed
from shardline.cluster.private_ray import hide_unreserved_gpus
from shardline.cluster.shipping.declared import fetch, find_here
from shardline.cluster.shipping.package import COPIED_ROOT
from shardline.sources import DeclaredFile
from shardline.store import COUNTS, WARNINGS, Record, SeriesOrigin, Shard, Store
from shardline.store.claims import store_of_run
from shardline.warning import collecting, counting

_SET_BY_RAY = ("RAY_", "CUDA_VISIBLE_DEVICES", "OMP_NUM_THREADS")


@dataclass(frozen=True)
class Site:
    """Where a run's project and store are, as a worker needs to know it.

    In a preview, reading a file or a generator stops once it has given `source_rows`. If the
    project `is_copied`, each node has its own root. `driver_root` is set on a worker that may not
    see the driver's files.
    """

    run_id: str
    root: Path
    store_uri: str
    source_rows: int | None = None
    environment: Mapping[str, str] | None = field(default=None, repr=False, compare=False)
    lease: str | None = None
    is_copied: bool = False
    driver_node: str | None = None
    driver_root: Path | None = None

    def enter(self) -> "Site":
        """Called on a Ray worker, before any work. Gives the site as this node sees it."""
        if self.environment is not None:
            _adopt(self.environment)
        hide_unreserved_gpus()
        if _node_id() == self.driver_node and not self.is_copied:
            return self
        return replace(
            self, root=COPIED_ROOT if self.is_copied else self.root, driver_root=self.root
        )

    @cached_property
    def store(self) -> Store:
        return store_of_run(self.store_uri, self.lease)

    def declared(self, file: DeclaredFile) -> DeclaredFile:
        """Where a file that the driver found is on this node: the same place for a whole run."""
        if self.driver_root is None:
            return file
        found = _found(self)
        if file not in found:
            found[file] = find_here(file, self.driver_root, self.root) or fetch(self.store, file)
        return found[file]


def this_node() -> str:
    """The Ray node of this process, as a message names it."""
    ray = sys.modules.get("ray")
    where = f" ({_node_id()[:8]})" if ray and ray.is_initialized() else ""
    return f"The node {socket.gethostname()}{where}"


def _node_id() -> str:
    return sys.modules["ray"].get_runtime_context().get_node_id()


@lru_cache(maxsize=1)
def _found(site: Site) -> dict[DeclaredFile, DeclaredFile]:
    return {}


def _adopt(environment: Mapping[str, str]) -> None:
    """The workers of `shardline up` began in another shell, and take the driver's environment.

    Those of an embedded Ray inherit it.
    """
    for name in {*os.environ, *environment}:
        if name.startswith(_SET_BY_RAY):
            continue
        if name in environment:
            os.environ[name] = environment[name]
        else:
            del os.environ[name]
    folders = environment.get("PYTHONPATH", "").split(os.pathsep)
    sys.path[:0] = [folder for folder in folders if folder and folder not in sys.path]


@dataclass(frozen=True)
class Unit:
    """The smallest piece of work that is cached. `key` covers all that decides its result."""

    key: str
    input: Any
    size: int


class Job(Protocol):
    """What a stage does to each of its units. It travels to the workers, so it holds no rows."""

    def __call__(self, input: Any, site: Site, /) -> Record: ...


def perform(job: Job, site: Site, unit: Unit, commit: bool) -> Record:
    """Do a unit. With `commit` it is filed at once, or skipped if another try has done so."""
    if not commit:
        return _do(job, unit, site)
    found = site.store.lookup([unit.key]).get(unit.key)
    return found or site.store.commit(unit.key, _do(job, unit, site))


def _do(job: Job, unit: Unit, site: Site) -> Record:
    with collecting() as warnings, counting() as counts, keeping_printed():
        record = job(unit.input, site)
    said = {name: own for name, own in ((WARNINGS, warnings), (COUNTS, counts)) if own}
    return replace(record, facts={**record.facts, **said})


def name_rows(shard: Shard, start: int = 0, stop: int | None = None) -> str:
    """Rows of a shard as the user can find them, counted from 1 and without a header."""
    offset = shard.first_row or 0
    first, last = offset + start + 1, offset + (shard.rows if stop is None else stop)
    rows = _numbers(first, last)
    if shard.first_row is None:
        return f"{rows} of a shard that earlier stages made from {shard.origin}"
    if isinstance(shard.origin, SeriesOrigin) and first <= last:
        (file, first), (other, last) = map(shard.origin.locate, (first, last))
        if file != other:
            return f"row {first} of {file} to row {last} of {other}"
        return f"{_numbers(first, last)} of {file}"
    return f"{rows} of {shard.origin}"


def _numbers(first: int, last: int) -> str:
    return f"row {first}" if first == last else f"rows {first} to {last}"
