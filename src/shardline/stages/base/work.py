"""The one place that decides whether work is done or skipped."""

import uuid
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, Protocol

import pyarrow as pa

from shardline.cluster.fanout import Executor
from shardline.cluster.job import Job, Unit
from shardline.config import Call, Resources
from shardline.formats.schema import schema_from_text
from shardline.lineage import Fingerprint
from shardline.stages.base.keys import own_keys
from shardline.stages.base.progress import Progress, announce
from shardline.stages.base.relay import Records, Relay
from shardline.stages.base.stage import Step
from shardline.store import VALUE, WARNINGS, Manifest, Output, Record, Shard, Store
from shardline.usercode.code import UserCode
from shardline.usercode.project import Project
from shardline.warning import warn

HandOn = Callable[[Records], None]
"""Is given the records that are at hand, and then each new one."""


@dataclass(frozen=True)
class Draft:
    """What a step gives. In a plan it lacks the `unknown` shards that are still to be made."""

    fingerprint: Fingerprint
    output: Output
    shards_run: int
    shards_reused: int
    unknown: int = 0
    rows_run: int = 0
    rows_reused: int = 0
    rows_dropped: int = 0
    counts: Mapping[str, int] = field(default_factory=dict)


@dataclass(frozen=True)
class Rows:
    """A step's input: the shards that are known, and in a plan the number that are not."""

    output: Output
    unknown: int

    @property
    def shards(self) -> tuple[Shard, ...]:
        return self.output.shards

    @cached_property
    def schema(self) -> pa.Schema:
        return schema_from_text(self.output.schema or "")

    @property
    def likely_count(self) -> int:
        """The number of rows, if the unknown shards are like the others."""
        return self.output.rows + self.output.rows * self.unknown // max(1, len(self.shards))

    def knowing(self, shards: Sequence[Shard]) -> "Rows":
        """These shards in place of its own. Any that are left out count as unknown."""
        unknown = self.unknown + len(self.shards) - len(shards)
        return Rows(replace(self.output, shards=tuple(shards)), unknown)


class Parent(Protocol):
    @property
    def draft(self) -> Draft: ...

    @property
    def manifest(self) -> Manifest | None: ...


@dataclass
class Shared:
    """What the steps of one stage share in one plan or run.

    Forced work is not committed. It gathers in `replacements`, which take the old records' place
    together. `store` knows the stage's index, if it has one. `state` is the stage's own.
    """

    store: Store
    replacements: dict[str, Record] = field(default_factory=dict)
    state: dict[str, Any] = field(default_factory=dict)


@dataclass
class Work:
    """One step's dealings with the store and the cluster, and the account of them.

    Without an executor this is a plan: the same keys are looked up, and what is not in the store
    stays undone. So a plan and a run cannot disagree.
    """

    step: Step
    project: Project
    executor: Executor | None
    force: bool
    parents: Mapping[Step, Parent]
    shared: Shared
    journaled: Mapping[str, Record]
    relay: Relay = field(default_factory=Relay)
    keys: list[str] = field(default_factory=list, init=False)
    missed: set[str] = field(default_factory=set, init=False)
    reasons: list[str] = field(default_factory=list, init=False)
    filed: dict[str, str] = field(default_factory=dict, init=False)

    @property
    def store(self) -> Store:
        return self.shared.store

    @property
    def is_partial(self) -> bool:
        """Whether a plan lacks some of the input, which may then still change its types."""
        return any(parent.draft.unknown for parent in self.parents.values())

    def rows(self, place: int = 0) -> Rows:
        """One of the step's inputs. Until its fitted values are known, no shard's key is."""
        draft = self.parents[self.step.inputs[place]].draft
        rows = Rows(draft.output, draft.unknown)
        is_fitted = all(self.parents[fit].manifest for fit in self.step.uses)
        return rows if is_fitted else rows.knowing([])

    def code(self, name: str, call: Call) -> tuple[UserCode, Fingerprint]:
        """Project code with all that it is called with, and the fingerprint of both."""
        found = self.project.inspect(name, call)
        fits = ((f.name, self.parents[f].manifest) for f in self.step.uses if f.name in call.uses)
        uses = {name: manifest.files[VALUE] for name, manifest in fits if manifest}
        return UserCode(call.target, call.args, found.files, uses, found.code), found.fingerprint

    def do(
        self, job: Job, units: Sequence[Unit], hand_on: HandOn | None = None
    ) -> list[Record | None]:
        """Each unit's record: from the store, or else made now, or else, in a plan, None."""
        return self._do(job, units, self.own([unit.key for unit in units]), self.force, hand_on)

    def derive(self, job: Job, units: Sequence[Unit]) -> list[Record | None]:
        """The same for bookkeeping, which is never forced and which all pipelines share."""
        return self._do(job, units, [unit.key for unit in units], force=False, is_light=True)

    def prepare(self, job: Job, units: Sequence[Unit]) -> list[Record | None]:
        """The same for work that only saves time. No manifest lists it, so `gc` may remove it."""
        listed = len(self.keys)
        records = self.derive(job, units)
        del self.keys[listed:]
        return records

    def era(self, key: str) -> str:
        """A name that is filed under `key`, and is replaced along with forced work."""
        [key] = self.own([key])
        self.keys.append(key)
        record = Record(facts={"era": uuid.uuid4().hex})
        if self.executor and self.force:
            record = self.shared.replacements.setdefault(key, record)
        elif found := self._lookup([key]).get(key):
            record = found
        else:
            self.missed.add(key)
            if self.executor:
                record = self.store.commit(key, record)
        return record.facts["era"]

    def redo(self, job: Job, units: Sequence[Unit]) -> list[Record | None]:
        """New records for units that `do` has found. Each replaces the old one as it comes."""
        distinct = list({unit.key: unit for unit in units}.values())
        records = {
            key: self.store.commit(key, record, replace=True)
            for key, record in self._run(job, distinct, commit=False)
        }
        return _heeded([records.get(self.filed[unit.key]) for unit in units])

    def do_once(self, key: str, make: Callable[[Executor], Record]) -> Record | None:
        """The same for a single piece of work that places itself on the cluster."""
        self.keys.append(key)
        record = None if self.force else self.store.lookup([key]).get(key)
        if record is None:
            self.missed.add(key)
            if self.executor:
                record = self.store.commit(key, make(self.executor), replace=self.force)
        return _heeded([record])[0]

    def own(self, keys: Sequence[str]) -> Sequence[str]:
        """The keys under which this step files its work."""
        step = self.step
        if all(call.version is None and call.cache for call in step.stage.calls(step.split)):
            return keys
        place = self.project.name, step.name, step.split
        return own_keys(self.store, place, keys, afresh=self.force)

    def _do(
        self,
        job: Job,
        units: Sequence[Unit],
        filed: Sequence[str],
        force: bool,
        hand_on: HandOn | None = None,
        is_light: bool = False,
    ) -> list[Record | None]:
        self.filed |= zip((unit.key for unit in units), filed, strict=True)
        self.keys += filed
        early = self.relay.head_start.begun.intersection(unit.key for unit in units)
        self.missed |= early
        records = self._replaced(early) if force else self._lookup(filed)
        missing = {u.key: u for u, key in zip(units, filed, strict=True) if key not in records}
        if len(missing) < 2 and not self.relay.is_early:  # the next step's turn is about to come
            hand_on = None
        if hand_on:
            hand_on(records)
        for key, record in self._run(job, [*missing.values()], commit=not force, is_light=is_light):
            records[key] = self.shared.replacements.setdefault(key, record) if force else record
            if hand_on:
                hand_on({key: records[key]})
        return _heeded([records.get(key) for key in filed])

    def _lookup(self, keys: Sequence[str]) -> dict[str, Record]:
        journaled = {key: self.journaled[key] for key in keys if key in self.journaled}
        return self.store.lookup(keys) | journaled

    def _replaced(self, keys: set[str]) -> dict[str, Record]:
        """What forced work has made for these units."""
        made = self.shared.replacements
        return {key: made[key] for key in map(self.filed.__getitem__, keys) if key in made}

    def _run(
        self, job: Job, units: list[Unit], *, commit: bool, is_light: bool = False
    ) -> Iterator[tuple[str, Record]]:
        """Light work does not take the resources that the stage asks for, such as a GPU."""
        self.missed.update(unit.key for unit in units)
        if not (units and self.executor):
            return
        self.store.upgrade()
        relay, resources = self.relay, Resources() if is_light else self.step.stage.resources
        filed = [replace(unit, key=self.filed[unit.key]) for unit in units]
        done = 0 if is_light else relay.head_start.done
        total = done + len(units)

        def say(note: str = "") -> None:
            if not (is_light and relay.is_early):
                announce(Progress(self.step, done, total, note and f"{self.step}: {note}"))

        say()
        for unit, record in self.executor.run(job, filed, resources, commit, say, relay.lane):
            yield unit.key, record
            done += 1
            if relay.is_early and not is_light:
                relay.head_start.done = done
            say()


def _heeded(records: list[Record | None]) -> list[Record | None]:
    for record in filter(None, records):
        for text in record.facts.get(WARNINGS, ()):
            warn(text)
    return records
