"""Runs a job's units: as plain Ray tasks, a bounded number at a time, or in this process."""

import math
import os
import threading
from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import cached_property, partial
from pathlib import Path
from typing import Any

import pyarrow as pa

from shardline.cluster.alarm import Alarm
from shardline.cluster.backlog import Backlog
from shardline.cluster.connection import INLINE, POLL_SECONDS, Cluster, result_of
from shardline.cluster.flight_recorder import Flight
from shardline.cluster.job import Job, Site, Unit, perform
from shardline.cluster.nodes import Nodes, require_sources
from shardline.cluster.probe import if_admitted
from shardline.cluster.recovery import LOSSES, Recovery
from shardline.cluster.supply import Need, Say, Supply
from shardline.cluster.watch import watching
from shardline.config import Resources
from shardline.errors import StoppedError
from shardline.sources import DeclaredFile
from shardline.store import Record

GRACE_SECONDS = 1

_inline = threading.Lock()


@dataclass(frozen=True)
class Lane:
    """How units go out when other work runs beside them."""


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
        return self._on_ray(job, units, resources, commit, say)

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
                [record] = perform(job, self.site, [unit], commit)
            yield unit, record

    def _on_ray(
        self, job: Job, units: Sequence[Unit], resources: Resources, commit: bool, say: Say
    ) -> Iterator[tuple[Unit, Record]]:
        ray = self.cluster.ray()
        need = Need("a task", resources.cpus, resources.gpus, resources.memory or 0)
        supply = Supply(self.cluster, self.check_running, say)
        supply.require(need)
        posting = self.nodes.admit()
        task = ray.remote(
            name=type(job).__name__,
            num_cpus=resources.cpus,
            num_gpus=resources.gpus,
            memory=resources.memory and int(resources.memory),
            label_selector=need.label_selector,
            max_retries=0,  # Ray would count a whole task's deaths, whatever it got done
        )(if_admitted)
        waiting = Backlog(units, supply, need)
        recovery = Recovery(self.nodes, resources)
        running: dict[Any, tuple[list[Unit], Flight]] = {}
        try:
            while waiting or running:
                self.check_running()
                waiting.follow_cluster()
                # More tasks than slots keep the workers busy, and tell an autoscaler to grow.
                while waiting and len(running) < min(2 * waiting.slots + 2, recovery.most_tasks):
                    some = waiting.take()
                    flight = recovery.flight(some)
                    call = partial(_task, job, posting.site, some, commit, resources.cpus, flight)
                    send = task.options(**recovery.options(some, posting.options)).remote
                    running[send(posting.nodes, ray.cloudpickle.dumps(call))] = some, flight
                # A wait looks at every running task, so each takes all that are done by then.
                ray.wait(list(running), timeout=POLL_SECONDS)
                done, _ = ray.wait(list(running), num_returns=len(running), timeout=0)
                for reference in done:
                    some, flight = running.pop(reference)
                    try:
                        records = result_of(ray, reference)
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
            _cancel(ray, list(running))


def _cancel(ray: Any, references: list[Any]) -> None:
    """Quick tasks are let finish: Ray can abort a driver that cancels one just as it returns."""
    if references:
        _, slow = ray.wait(references, num_returns=len(references), timeout=GRACE_SECONDS)
        for reference in slow:
            ray.cancel(reference, force=True)


def _task(
    job: Job, site: Site, units: list[Unit], commit: bool, cpus: float, flight: Flight
) -> list[Record]:
    site = site.enter()
    if site.driver_root:
        require_sources(site, [unit.input for unit in units])
    # Thread pools get the cores that the task reserved, and not all of the node's.
    threads = math.ceil(cpus)
    os.environ["RAYON_NUM_THREADS"] = str(threads)
    os.environ["TOKENIZERS_PARALLELISM"] = str(threads > 1).lower()
    pa.set_cpu_count(threads)
    return flight.record(lambda unit: perform(job, site, [unit], commit)[0], units)
