"""The one place that decides whether work is done or skipped."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace

from shardline.cluster.fanout import Executor
from shardline.cluster.job import Job, Unit
from shardline.config import Resources
from shardline.stages.base.keys import own_keys
from shardline.stages.base.progress import Progress, announce
from shardline.stages.base.stage import Step
from shardline.store import WARNINGS, Record, Store
from shardline.warning import warn


@dataclass
class Work:
    """One step's dealings with the store and the cluster, and the account of them.

    Without an executor this is a plan: the same keys are looked up, and what is not in the store
    stays undone. So a plan and a run cannot disagree.

    Forced work is not committed. It gathers in `replacements`, which take the old records' place
    together. `owner` is the pipeline's name, if no fingerprint covers the step's code.
    """

    step: Step
    store: Store
    executor: Executor | None
    force: bool
    owner: str | None
    journaled: Mapping[str, Record]
    replacements: dict[str, Record]
    keys: list[str] = field(default_factory=list, init=False)
    missed: set[str] = field(default_factory=set, init=False)
    reasons: list[str] = field(default_factory=list, init=False)
    _filed: dict[str, str] = field(default_factory=dict, init=False)

    def do(self, job: Job, units: Sequence[Unit]) -> list[Record | None]:
        """Each unit's record: from the store, or else made now, or else, in a plan, None."""
        keys = [unit.key for unit in units]
        filed = self.own(keys)
        self._filed |= zip(keys, filed, strict=True)
        records = {} if self.force else self._lookup(filed)
        missing = {u.key: u for u, key in zip(units, filed, strict=True) if key not in records}
        self.keys += filed
        for key, record in self._run(job, list(missing.values()), commit=not self.force):
            records[key] = self.replacements.setdefault(key, record) if self.force else record
        return _heeded([records.get(key) for key in filed])

    def redo(self, job: Job, units: Sequence[Unit]) -> list[Record | None]:
        """New records for units that `do` has found. Each replaces the old one as it comes."""
        distinct = list({unit.key: unit for unit in units}.values())
        records = {
            key: self.store.commit(key, record, replace=True)
            for key, record in self._run(job, distinct, commit=False)
        }
        return _heeded([records.get(self._filed[unit.key]) for unit in units])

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
        if self.owner is None:
            return keys
        place = self.owner, self.step.name, self.step.split
        return own_keys(self.store, place, keys, afresh=self.force)

    def _lookup(self, keys: Sequence[str]) -> dict[str, Record]:
        journaled = {key: self.journaled[key] for key in keys if key in self.journaled}
        return self.store.lookup(keys) | journaled

    def _run(self, job: Job, units: list[Unit], *, commit: bool) -> Iterator[tuple[str, Record]]:
        self.missed.update(unit.key for unit in units)
        if units and self.executor:
            stage = self.step.stage
            resources = stage if isinstance(stage, Resources) else Resources()
            filed = [replace(unit, key=self._filed[unit.key]) for unit in units]
            announce(Progress(self.step, 0, len(units)))
            results = self.executor.run(job, filed, resources, commit)
            for done, (unit, record) in enumerate(results, 1):
                yield unit.key, record
                announce(Progress(self.step, done, len(units)))


def _heeded(records: list[Record | None]) -> list[Record | None]:
    for record in filter(None, records):
        for text in record.facts.get(WARNINGS, ()):
            warn(text)
    return records
