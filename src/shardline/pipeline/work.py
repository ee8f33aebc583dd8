"""The one place that decides whether work is done or skipped."""

from collections.abc import Callable, Sequence

from shardline.config import Resources
from shardline.execution.fanout import Executor
from shardline.execution.job import Job, Unit
from shardline.pipeline.progress import Progress, announce
from shardline.pipeline.steps import Step
from shardline.store import WARNINGS, Record, Store
from shardline.warning import warn


class Work:
    """One step's dealings with the store and the cluster, and the account of them.

    Without an executor this is a plan: the same keys are looked up, and what is not in the store
    stays undone. So a plan and a run cannot disagree.
    """

    def __init__(self, step: Step, store: Store, executor: Executor | None, force: bool) -> None:
        self.step = step
        self.store = store
        self.executor = executor
        self.force = force
        self.keys: list[str] = []
        self.missed: set[str] = set()

    def do(self, job: Job, units: Sequence[Unit]) -> list[Record | None]:
        """Each unit's record: from the store, or else made now, or else, in a plan, None."""
        keys = [unit.key for unit in units]
        records = {} if self.force else self.store.lookup(keys)
        missing = {unit.key: unit for unit in units if unit.key not in records}
        self.keys += keys
        self.missed.update(missing)
        if missing and self.executor:
            stage = self.step.stage
            resources = stage if isinstance(stage, Resources) else Resources()
            announce(Progress(self.step, 0, len(missing)))
            results = self.executor.run(job, list(missing.values()), resources, self.force)
            for done, (unit, record) in enumerate(results, 1):
                records[unit.key] = record
                announce(Progress(self.step, done, len(missing)))
        found = [records.get(key) for key in keys]
        for text in (text for each in found if each for text in each.facts.get(WARNINGS, ())):
            warn(text)
        return found

    def do_once(self, key: str, make: Callable[[Executor], Record]) -> Record | None:
        """The same for a single piece of work that places itself on the cluster."""
        self.keys.append(key)
        if not self.force and (record := self.store.lookup([key]).get(key)):
            return record
        self.missed.add(key)
        if self.executor is None:
            return None
        return self.store.commit(key, make(self.executor), replace=self.force)
