"""Runs a job's units: on Ray, a bounded number at a time, or in this process."""

import math
import os
import pickle
import threading
import time
from collections.abc import Collection, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext
from dataclasses import dataclass, field
from functools import cached_property, partial
from pathlib import Path
from typing import Any

import pyarrow as pa

from shardline.cluster.connection import INLINE, POLL_SECONDS, Cluster
from shardline.cluster.failures.alarm import Alarm
from shardline.cluster.failures.flight_recorder import Flight
from shardline.cluster.failures.recovery import LOSSES, Recovery
from shardline.cluster.failures.watch import watching
from shardline.cluster.job import Job, Site, Unit, perform
from shardline.cluster.scheduling.backlog import Backlog, Pace
from shardline.cluster.scheduling.supply import Need, Say, Supply
from shardline.cluster.scheduling.workers import Crew, Tasks, task_function
from shardline.cluster.shipping.nodes import Nodes, require_sources
from shardline.config import Resources
from shardline.errors import StoppedError
from shardline.sources import DeclaredFile
from shardline.store import Record

VACANCY_SECONDS = 0.05
INLINE_BYTES = 100_000  # Ray stores a larger argument anew for each task

_inline = threading.Lock()


@dataclass(frozen=True)
class Lane:
    """How units go out when other work runs beside them.

    A `crew` outlasts the job. Once `enough` is set, the units under way are finished, and the
    others are left undone.
    """

    pace: Pace = field(default_factory=Pace)
    crew: Crew | None = None
    enough: threading.Event = field(default_factory=threading.Event)


@dataclass(frozen=True)
class Executor:
    """Does units and yields their records as they finish. Setting `stop` cancels the rest."""

    cluster: Cluster
    site: Site
    declared: Collection[DeclaredFile] = ()
    captured: Collection[Path] = ()
    stop: threading.Event = field(default_factory=threading.Event)

    @cached_property
    def nodes(self) -> Nodes:
        return Nodes(self.cluster, self.site, self.declared, self.captured, self.check_running)

    @cached_property
    def _function(self) -> Any:
        return task_function(self.cluster)

    def run(
        self,
        job: Job,
        units: Sequence[Unit],
        resources: Resources,
        commit: bool,
        say: Say,
        lane: Lane | None = None,
    ) -> Iterator[tuple[Unit, Record]]:
        if self.cluster.address == INLINE:
            alarm = Alarm(resources.timeout_seconds, self.check_running)
            return alarm.guard(self._inline(job, units, commit, alarm))
        return self._on_ray(job, units, resources, commit, say, lane or Lane())

    def check_running(self) -> None:
        if self.stop.is_set():
            raise StoppedError("The run was stopped. Finished shards are kept.")

    @contextmanager
    def in_this_process(self) -> Iterator[None]:
        """User code inside gets the working folder and the global seeds to itself."""
        with _inline:
            self.check_running()
            yield

    def _inline(
        self, job: Job, units: Sequence[Unit], commit: bool, alarm: Alarm
    ) -> Iterator[tuple[Unit, Record]]:
        for unit in units:
            with self.in_this_process(), watching(alarm):
                record = perform(job, self.site, unit, commit)
            yield unit, record

    def _workers(self, job: Job, need: Need, lane: Lane) -> AbstractContextManager[Tasks | Crew]:
        if need.gpus:
            return (lane.crew or Crew(self.cluster, need)).kept()
        return nullcontext(Tasks(self.cluster, self._function, need, type(job).__name__))

    def _on_ray(
        self,
        job: Job,
        units: Sequence[Unit],
        resources: Resources,
        commit: bool,
        say: Say,
        lane: Lane,
    ) -> Iterator[tuple[Unit, Record]]:
        ray, need = self.cluster.ray(), Need.of_task(resources)
        supply = Supply(self.cluster, self.check_running, say)
        supply.require(need)
        posting = self.nodes.admit()
        waiting = Backlog(units, supply, need, lane.pace)
        recovery = Recovery(self.nodes, resources)
        running: dict[Any, tuple[list[Unit], Flight]] = {}
        packed = _packed(ray, job)
        # A GPU stage's idle actors may hold all the CPUs that its light work needs.
        crew = None if need.gpus else lane.crew
        in_the_way = crew if crew and not crew.leaves_room_for(need) else None

        def has_more() -> bool:
            return bool(waiting) and not lane.enough.is_set()

        def send_more() -> bool:
            """Whether all was sent that could be, had the workers room for it."""
            while has_more() and len(running) < min(waiting.most_tasks, recovery.most_tasks):
                is_new = recovery.is_suspect(waiting.next)
                if not (send := workers.vacancy(waiting, posting.options, is_new=is_new)):
                    return False
                flight = recovery.flight(some := waiting.take())
                call = partial(_task, posting.site, some, commit, resources.cpus, flight)
                running[send(posting.nodes, ray.cloudpickle.dumps(call), packed)] = some, flight
            return True

        with self._workers(job, need, lane) as workers:
            try:
                while running or has_more():
                    self.check_running()
                    waiting.follow_cluster()
                    if in_the_way:
                        in_the_way.review(patience=0)
                    patience = POLL_SECONDS if send_more() else VACANCY_SECONDS
                    for reference in _finished(ray, list(running), patience):
                        some, flight = running.pop(reference)
                        try:
                            records = workers.result(reference)
                        except LOSSES as error:
                            for part in recovery.lost(some, flight, error, len(running)):
                                waiting.put_back(part)
                            continue
                        if records is None:  # a node has joined
                            posting = self.nodes.admit()
                            waiting.put_back(some)
                        else:
                            recovery.finished()
                            yield from zip(some, records, strict=True)
            finally:
                workers.cancel(list(running))


def _packed(ray: Any, job: Job) -> Any:
    """The job as an argument for all its tasks. It may name every shard, so it is pickled once."""
    pickled = ray.cloudpickle.dumps(job)
    return pickled if len(pickled) < INLINE_BYTES else ray.put(pickled)


def _finished(ray: Any, references: list[Any], seconds: float) -> list[Any]:
    """A wait looks at every running task, so each takes all that are done by then."""
    if not references:
        time.sleep(seconds)
        return []
    ray.wait(references, timeout=seconds)
    return ray.wait(references, num_returns=len(references), timeout=0)[0]


def _task(
    site: Site, units: list[Unit], commit: bool, cpus: float, flight: Flight, pickled_job: bytes
) -> list[Record]:
    job = pickle.loads(pickled_job)
    site = site.enter()
    if site.driver_root:
        require_sources(site, [unit.input for unit in units])
    # Thread pools get the cores that the task reserved, and not all of the node's.
    threads = math.ceil(cpus)
    os.environ["RAYON_NUM_THREADS"] = str(threads)
    os.environ["TOKENIZERS_PARALLELISM"] = str(threads > 1).lower()
    pa.set_cpu_count(threads)
    return flight.record(lambda unit: perform(job, site, unit, commit), units)
