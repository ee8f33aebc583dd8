"""Keeps CPUs and GPUs busy at once, by starting a step on the shards that its input has finished.

Early work only leaves records, under the keys that the resolver would compute. The step's turn
still comes when its parents are built. The resolver then finds those records, does the rest, and
alone publishes, warns and fails. A shard that is widened later has another key, and is done anew.
"""

import threading
import time
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass, replace
from functools import partial
from queue import Empty, SimpleQueue
from typing import TypeVar

from shardline.cluster.connection import INLINE
from shardline.cluster.fanout import Executor, Lane
from shardline.cluster.scheduling.backlog import Pace
from shardline.cluster.scheduling.supply import Need
from shardline.cluster.scheduling.workers import Crew
from shardline.engine.resolver import Resolver
from shardline.errors import StoppedError
from shardline.stages.base.progress import Progress, announce
from shardline.stages.base.relay import Relay
from shardline.stages.base.shardwise import Pass, ShardwiseStage
from shardline.stages.base.stage import Step
from shardline.stages.base.work import Draft, Rows
from shardline.store import Manifest, Output

NEWS_SECONDS = 0.1

T = TypeVar("T")


def early_steps(steps: Sequence[Step]) -> list[Step]:
    """Those that may start early: each in a line of steps of which only some use GPUs."""
    on_gpus: dict[Step, set[bool]] = {}
    for step in steps:
        before = on_gpus[step.inputs[0]] if _can_follow(step) else set()
        on_gpus[step] = {step.stage.resources.gpus > 0, *before}
    early: list[Step] = []
    for step in filter(_can_follow, reversed(steps)):
        if len(on_gpus[step]) > 1 or any(step in later.inputs for later in early):
            early.append(step)
    return early


def _can_follow(step: Step) -> bool:
    """Tasks go to any idle worker, which keeps what they load. So one with `memory` has to wait."""
    stage = step.stage
    return (
        isinstance(stage, ShardwiseStage)
        and isinstance(step.inputs[0].stage, ShardwiseStage)
        and stage.overlap
        and bool(stage.resources.gpus or not stage.resources.memory)
    )


class Overlap:
    """The early work of one run. Nothing starts early after a step that is `held`."""

    def __init__(self, steps: Sequence[Step], resolver: Resolver, executor: Executor) -> None:
        self.held: set[Step] = set()
        self._resolver, self._executor = resolver, executor
        is_off = executor.cluster.address == INLINE or resolver.pipeline.retries_set_aside
        early = [] if is_off else early_steps(steps)
        self._crews = {step.name: self._crew_for(step) for step in early}
        self._followers: dict[Step, _Follower] = {}
        for step in early:  # the last comes first
            relay = self._relay(step, is_early=True)
            self._followers[step] = _Follower(step, relay, resolver, partial(self._may_go, step))

    @contextmanager
    def turn_of(self, step: Step) -> Iterator[Relay]:
        """Ends the step's early work, and gives its results and its workers to the block."""
        relay = self._relay(step)
        with relay.lane.crew.kept() if relay.lane.crew else nullcontext():
            if follower := self._followers.get(step):
                follower.end()
                relay = replace(relay, head_start=follower.relay.head_start)
            yield relay

    def end(self) -> None:
        for follower in self._followers.values():
            follower.end()

    def _relay(self, step: Step, *, is_early: bool = False) -> Relay:
        offers = [each.offer for later, each in self._followers.items() if step in later.inputs]
        pace = Pace(is_prompt=is_early or bool(offers), gives_way=bool(offers) and not is_early)
        return Relay(Lane(pace, self._crews.get(step.name)), followers=offers, is_early=is_early)

    def _crew_for(self, step: Step) -> Crew | None:
        """An actor may wait for long, so the one CPU that feeds its GPU stays free for others."""
        need = Need.of_task(step.stage.resources)
        held = replace(need, cpus=0) if need.cpus <= 1 else need
        return Crew(self._executor.cluster, need, held) if need.gpus else None

    def _may_go(self, step: Step) -> bool:
        """Whether it waits for its rows alone, and leaves room for the steps that make them."""
        built, crew = self._resolver.outcomes, self._crews[step.name]
        at_work = (Need.of_task(s.stage.resources) for s in step.upstream if s not in built)
        return (
            not self._executor.stop.is_set()
            and self.held.isdisjoint(step.awaited)
            and all(other in built for other in (*step.uses, *step.gates))
            and (crew is None or all(map(crew.leaves_room_for, at_work)))
        )


@dataclass(frozen=True)
class _Unfinished:
    """A parent that has given some of its rows."""

    draft: Draft
    manifest: Manifest | None = None


class _Follower:
    """One step's early work.

    One thread makes rows of the parts that the parent offers, which may take tasks of its own. So
    another thread works on those rows meanwhile. Each takes all that has come, again and again.
    """

    def __init__(
        self, step: Step, relay: Relay, resolver: Resolver, may_go: Callable[[], bool]
    ) -> None:
        self.relay = relay
        self._step, self._resolver, self._may_go = step, resolver, may_go
        [self._parent], self._enough = step.inputs, relay.lane.enough
        self._parts, self._rows = SimpleQueue[Pass](), SimpleQueue[Draft]()
        self._threads: list[threading.Thread] = []
        self._starting = threading.Lock()

    def offer(self, part: Pass) -> None:
        with self._starting:
            if not self._enough.is_set():
                self._parts.put(part)
                self._threads = self._threads or [*map(self._start, (self._gather, self._work))]

    def end(self) -> None:
        """Returns once the units that are under way have ended."""
        with self._starting:
            self._enough.set()
        for thread in self._threads:
            thread.join()

    def _start(self, loop: Callable[[], None]) -> threading.Thread:
        def run() -> None:
            try:
                loop()
            except StoppedError:
                pass
            except Exception:  # the whole input may have other types, or a larger `max_bad_rows`
                done, step = self.relay.head_start.done, self._step
                note = f"{step}: A shard failed, and is tried again when {self._parent} is done"
                announce(Progress(step, done, done + 1, note))
            self._enough.set()

        thread = threading.Thread(target=run, name="early", daemon=True)
        thread.start()
        return thread

    def _gather(self) -> None:
        stage, aside = self._parent.stage, Relay(Lane(enough=self._enough), is_early=True)
        assert isinstance(stage, ShardwiseStage)
        while not self._enough.is_set():
            for parts in _alike(_take(self._parts), lambda part: part.rows.output):
                done = Pass.of_parts(parts)
                self._rows.put(stage.gather(replace(done, work=replace(done.work, relay=aside))))

    def _work(self) -> None:
        crew, waiting = self.relay.lane.crew, list[Draft]()
        with crew.kept() if crew else nullcontext():
            while not self._enough.is_set():
                waiting += _take(self._rows)
                if waiting and self._may_go():
                    for drafts in _alike(waiting, lambda draft: draft.output):
                        self._work_on(drafts)
                    waiting.clear()
                if crew:
                    crew.review()

    def _work_on(self, drafts: list[Draft]) -> None:
        step, head_start, began = self._step, self.relay.head_start, time.perf_counter()
        assert isinstance(step.stage, ShardwiseStage)
        first = Rows(drafts[0].output, drafts[0].unknown)
        rows = first.knowing([shard for draft in drafts for shard in draft.output.shards])
        given = replace(drafts[0], output=rows.output, unknown=max(1, rows.unknown))
        work = self._resolver.work_for(step, self.relay, {self._parent: _Unfinished(given)})
        try:
            step.stage.run_pass(work)
        finally:
            head_start.begun |= work.missed
            head_start.seconds += time.perf_counter() - began


def _take(queue: SimpleQueue[T]) -> list[T]:
    """All that it holds, after a short wait if that is nothing."""
    try:
        return [queue.get(timeout=NEWS_SECONDS), *(queue.get() for _ in range(queue.qsize()))]
    except Empty:
        return []


def _alike(items: list[T], output: Callable[[T], Output]) -> Iterable[list[T]]:
    """Those that have any shards, grouped by their schema."""
    groups = defaultdict(list)
    for item in items:
        if output(item).shards:
            groups[output(item).schema].append(item)
    return groups.values()
