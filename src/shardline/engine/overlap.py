"""Keeps CPUs and GPUs busy at once, by starting a step on the shards that its input has finished.

Early work only leaves records, under the keys that the resolver would compute. The step's turn
still comes when its parents are built. The resolver then finds those records, does the rest, and
alone publishes, warns and fails. A shard that is widened later has another key, and is done anew.
"""

import threading
import time
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass, replace
from functools import partial

from shardline.cluster.connection import INLINE, POLL_SECONDS
from shardline.cluster.fanout import Executor, Lane
from shardline.cluster.supply import Need
from shardline.cluster.workers import Crew
from shardline.engine.resolver import Resolver
from shardline.errors import StoppedError
from shardline.stages.base.progress import Progress, announce
from shardline.stages.base.relay import Records, Relay
from shardline.stages.base.shardwise import Pass, ShardwiseStage
from shardline.stages.base.stage import Step
from shardline.stages.base.work import Draft
from shardline.store import Manifest, Output, Record, Shard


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
            relay = replace(self._relay(step), is_early=True)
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

    def _relay(self, step: Step) -> Relay:
        offers = [each.offer for later, each in self._followers.items() if step in later.inputs]
        is_prompt = bool(offers) or step.name in self._crews
        return Relay(Lane(is_prompt, self._crews.get(step.name)), followers=offers)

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
    """One step's early work. A thread of its own takes all that was offered, again and again."""

    def __init__(
        self, step: Step, relay: Relay, resolver: Resolver, may_go: Callable[[], bool]
    ) -> None:
        self.relay = relay
        self._step, self._resolver, self._may_go = step, resolver, may_go
        self._enough = relay.lane.enough
        self._offered: defaultdict[Pass, dict[str, Record]] = defaultdict(dict)
        self._news = threading.Condition()
        self._thread: threading.Thread | None = None

    def offer(self, done: Pass, records: Records) -> None:
        with self._news:
            if records and not self._enough.is_set():
                self._offered[done].update(records)
                self._news.notify()
                if self._thread is None:
                    self._thread = threading.Thread(target=self._follow, name="early", daemon=True)
                    self._thread.start()

    def end(self) -> None:
        """Returns once the units that are under way have ended."""
        with self._news:
            self._enough.set()
            self._news.notify()
        if self._thread:
            self._thread.join()

    def _follow(self) -> None:
        crew = self.relay.lane.crew
        try:
            with crew.kept() if crew else nullcontext():
                while not self._enough.is_set():
                    for given in self._inputs(self._take()):
                        self._work_on(given)
                    if crew:
                        crew.review()
        except StoppedError:
            pass
        except Exception:  # the whole input may have other types, or a larger `max_bad_rows`
            done, [parent] = self.relay.head_start.done, self._step.inputs
            note = f"{self._step}: A shard failed, and is tried again when {parent} is done"
            announce(Progress(self._step, done, done + 1, note))
        finally:
            self._enough.set()

    def _take(self) -> list[Pass]:
        """The parts of the input's passes that are new. If there are none, it waits a little."""
        with self._news:
            if not self._news.wait_for(
                lambda: self._offered or self._enough.is_set(), POLL_SECONDS
            ):
                return []
        if self._enough.is_set() or not self._may_go():
            self._enough.wait(POLL_SECONDS)
            return []
        with self._news:
            offered, self._offered = self._offered, defaultdict(dict)
        return [done.part(records) for done, records in offered.items()]

    def _inputs(self, parts: list[Pass]) -> Iterator[Draft]:
        """Their rows, as a draft for each schema."""
        stage, shards = self._step.inputs[0].stage, defaultdict[str | None, list[Shard]](list)
        assert isinstance(stage, ShardwiseStage)
        aside = Relay(Lane(enough=self._enough), is_early=True)
        for part in parts:
            draft = stage.gather(replace(part, work=replace(part.work, relay=aside)))
            shards[draft.output.schema] += draft.output.shards
        for schema, some in shards.items():
            if some:
                unknown = max(1, draft.unknown + len(draft.output.shards) - len(some))
                yield replace(
                    draft, output=Output(schema=schema, shards=tuple(some)), unknown=unknown
                )

    def _work_on(self, given: Draft) -> None:
        step, head_start, began = self._step, self.relay.head_start, time.perf_counter()
        assert isinstance(step.stage, ShardwiseStage)
        work = self._resolver.work_for(step, self.relay, {step.inputs[0]: _Unfinished(given)})
        try:
            step.stage.run_pass(work)
        finally:
            head_start.begun |= work.missed
            head_start.seconds += time.perf_counter() - began
