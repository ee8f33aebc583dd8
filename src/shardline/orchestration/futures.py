"""The task runs of a flow, by stage name."""

from collections.abc import Iterator
from contextlib import contextmanager
from graphlib import TopologicalSorter
from typing import Any

from prefect.exceptions import Pause
from prefect.futures import PrefectFuture, as_completed

from shardline.engine import Run, Step
from shardline.errors import StageError
from shardline.orchestration.following import Follower
from shardline.orchestration.ui.cancelling import cancellable
from shardline.orchestration.ui.display import Display, displaying

Future = PrefectFuture[Any]


class Futures:
    """Hands a flow each step when it can start, and keeps what the flow submits for it.

    A step after a failed one is never handed out: Prefect would leave its task run pending.
    A flow that only follows the run neither holds its steps back nor stops it by failing.
    """

    def __init__(self, run: Run, display: Display) -> None:
        self._run, self._display = run, display
        self._leads = not isinstance(run, Follower)
        self._held = run.overlap.held if self._leads else set()
        self._of: dict[Step, list[Future]] = {}
        self._running: dict[Future, Step] = {}

    def ready(self) -> Iterator[Step]:
        """Each step, as soon as all that was added for its parents has completed."""
        graph = TopologicalSorter({step: step.awaited for step in self._run.steps})
        graph.prepare()
        while (steps := graph.get_ready()) or self._running:
            for step in steps:
                self._held.add(step)  # until the flow has shown that it adds no task
                yield step
                if len(self._of.get(step, ())) == 1:
                    self._held.remove(step)
            if not self._running:
                continue
            future = next(as_completed(list(self._running)))
            step = self._running.pop(future)
            is_own = future is self._of[step][0]
            if is_own:
                self._display.ended(step, future.state)
            if not future.state.is_completed():  # after any retries that the task has
                if self._leads:
                    self._run.stop(None if is_own else _failure(step, future))
            elif step not in self._running.values():
                graph.done(step)

    def add(self, step: Step, future: Future) -> Future:
        """First the step's own task, then any of yours. Later stages wait for them all."""
        if step in self._of:
            self._held.add(step)
        else:
            self._display.began(step)
        self._of.setdefault(step, []).append(future)
        self._running[future] = step
        return future

    def stop(self) -> None:
        """Stop the steps that are running, and wait for them."""
        self._run.stop()
        list(as_completed(list(self._running)))

    def before(self, step: Step) -> list[Future]:
        """What to give a step's task as `wait_for`, so that the UI draws the graph."""
        return [future for parent in step.parents for future in self._of[parent]]

    def __getitem__(self, stage: str) -> list[Future]:
        """All that was added for a stage so far, on any split."""
        return [future for step, own in self._of.items() if step.name == stage for future in own]


@contextmanager
def tracking(run: Run) -> Iterator[Futures]:
    """Inside, the UI shows the run's progress, and can cancel or pause it."""
    with displaying(run) as display, cancellable(run.stop):
        futures = Futures(run, display)
        try:
            yield futures
        except Pause:  # Prefect raises it from `submit`, while other steps may be at work
            futures.stop()
            raise


def _failure(step: Step, future: Future) -> StageError:
    return StageError(f"A task of the flow failed after {step}: {future.state.message}")
