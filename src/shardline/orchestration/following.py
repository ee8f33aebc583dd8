"""A flow that follows a run, so that the work does not wait for a temporary server to start.

The command builds the run. Each of the flow's tasks waits for its step, and ends as that did.
"""

from collections import defaultdict, deque
from collections.abc import Iterator
from concurrent.futures import Future, wait
from contextlib import contextmanager
from typing import Any

from shardline.engine import Outcome, Progress, Report, Run, Step, watching
from shardline.errors import StoppedError
from shardline.stages.base.progress import Watcher

POLL_SECONDS = 0.05


class Follower:
    """What the flow gets in place of the run."""

    def __init__(self, run: Run) -> None:
        self._run = run
        self._report: Future[Report] = Future()
        self._notes: dict[Step, deque[Progress]] = defaultdict(deque)
        self._latest: dict[Step, Progress] = {}
        self._watcher: Watcher = lambda _: None

    def __getattr__(self, name: str) -> Any:
        return getattr(self._run, name)

    def lead(self) -> Report:
        """Build the run in this thread."""
        try:
            with watching(self._hear):
                self._report.set_result(self._run.build_all())
        except BaseException as error:
            stopped = StoppedError("The command was interrupted. Finished shards are kept.")
            self._report.set_exception(error if isinstance(error, Exception) else stopped)
            raise
        return self._report.result()

    def build(self, step: Step) -> Outcome:
        while step not in self._run.outcomes and not self._report.done():
            self._repeat_news(step)
            wait([self._report], POLL_SECONDS)
        self._repeat_news(step)
        if failure := self._run.failures.get(step):
            raise failure
        if step not in self._run.outcomes:
            raise StoppedError("The run ended before this stage. Finished shards are kept.")
        return self._run.outcomes[step]

    def report(self) -> Report:
        return self._report.result()

    @contextmanager
    def watching(self, watcher: Watcher) -> Iterator[None]:
        """`watcher` gets a step's progress from the thread of the step's task, however late."""
        self._watcher = watcher
        try:
            yield
        finally:
            for step in list(self._notes):  # one that started early may never get a task
                self._repeat_notes(step)

    def _hear(self, progress: Progress) -> None:
        if progress.note:
            self._notes[progress.step].append(progress)
        else:
            self._latest[progress.step] = progress

    def _repeat_notes(self, step: Step) -> None:
        while self._notes[step]:
            self._watcher(self._notes[step].popleft())

    def _repeat_news(self, step: Step) -> None:
        self._repeat_notes(step)
        if latest := self._latest.pop(step, None):
            self._watcher(latest)
