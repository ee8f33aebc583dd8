"""Which artifacts a run shows, and when."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from functools import partial
from typing import Any
from uuid import UUID

from prefect import State, get_run_logger
from prefect.artifacts import Artifact as Posted
from prefect.context import TaskRunContext
from prefect.runtime import flow_run

from shardline.config import EXPORT
from shardline.engine import Progress, Run, Step, watching
from shardline.engine.run import warnings_of
from shardline.inspection.card import brief_card_of, card_of
from shardline.orchestration.following import Follower
from shardline.orchestration.ui import artifacts
from shardline.orchestration.ui.artifacts import Artifact, artifact_key
from shardline.orchestration.ui.card import dataset_card, is_card_of
from shardline.orchestration.ui.poster import Make, Poster, posting
from shardline.store import Manifest


class Display:
    def __init__(self, run: Run, poster: Poster) -> None:
        self._run, self._poster = run, poster
        self._flow_run_id, self._flow_log = flow_run.id, get_run_logger()
        self._final = dict(run.pipeline.ends)
        for step in run.steps:
            if step.name == EXPORT and self._final.get(step.split) in step.inputs:
                self._final[step.split] = step
        self._percents: dict[Step, int] = {}
        self._unfinished: dict[Step, str] = {}

    def progressed(self, progress: Progress) -> None:
        """Called also by the other runs of this process. Early work belongs to no task."""
        context = TaskRunContext.get()
        if not context and progress.note and any(s is progress.step for s in self._run.steps):
            self._flow_log.info("%s", progress.note)
        if not context or str(context.task_run.flow_run_id) != self._flow_run_id:
            return
        if progress.note:
            get_run_logger().info("%s", progress.note)
        percent = 100 * progress.done // max(progress.total, 1)
        self._show_percent(progress.step, percent, context.task_run.id)

    def began(self, step: Step) -> None:
        self._unfinished[step] = "stopped"

    def ended(self, step: Step, state: State[None]) -> None:
        task_run_id = state.state_details.task_run_id
        self._hide_percent(step)
        if not state.is_completed():
            self._unfinished[step] = "stopped" if state.is_cancelled() else "failed"
            return
        if step == self._final.get(step.split):
            self._post(("dataset", step.split), partial(self._card, step), task_run_id)
        if step.is_training:
            self._show_training(self._manifest(step).facts, task_run_id)
        elif metrics := self._manifest(step).facts.get("metrics"):
            self._post(("scores", step.split), partial(artifacts.scores, metrics), task_run_id)

    def show_steps(self) -> None:
        for step in list(self._percents):
            self._hide_percent(step)
        table = partial(
            artifacts.steps_table, self._run.steps, self._run.outcomes, self._unfinished
        )
        self._post(("steps",), table, None)
        if warnings := warnings_of(self._run.outcomes.values()):
            self._post(("warnings",), partial(artifacts.warnings_table, warnings), None)
            for text in warnings:
                get_run_logger().warning("%s", text)

    def _show_percent(self, step: Step, percent: int, task_run_id: UUID | None) -> None:
        if self._percents.get(step) != percent:
            self._percents[step] = percent
            bar = partial(artifacts.progress_bar, step, percent)
            self._post(_bar_of(step), bar, task_run_id)

    def _hide_percent(self, step: Step) -> None:
        if self._percents.pop(step, None) is not None:
            self._poster.withdraw(self._key(*_bar_of(step)))

    def _show_training(self, facts: Mapping[str, Any], task_run_id: UUID | None) -> None:
        """A user's own training function may have reported nothing."""
        history, workers = facts["history"], facts["workers"]
        if any(history):
            self._post(("curves",), partial(artifacts.training_curves, history), task_run_id)
        if any(worker["epochs"] for worker in workers):
            self._post(("waiting",), partial(artifacts.input_waiting, workers), task_run_id)

    def _card(self, last: Step) -> Artifact:
        """A version that is cached gets its last card again, so that no shard is read."""
        store, outcomes, manifest = (
            self._run.pipeline.store,
            self._run.outcomes,
            self._manifest(last),
        )
        if outcomes[last].status == "cached":
            posted: Any = Posted.get(self._key("dataset", last.split), _sync=True)  # type: ignore[call-arg]
            if posted and is_card_of(store.uri_of(manifest), posted.data):
                return Artifact("markdown", posted.description, posted.data, comes_first=True)
        way = [step for step in (*last.upstream[::-1], last) if step.name != EXPORT]
        losing = [
            s for s in way if outcomes[s].draft.output.set_aside or outcomes[s].draft.rows_dropped
        ]
        briefs = [brief_card_of(store, self._manifest(step), pictures=True) for step in losing]
        return dataset_card(card_of(store, manifest, pictures=True), briefs)

    def _manifest(self, step: Step) -> Manifest:
        manifest = self._run.outcomes[step].manifest
        assert manifest is not None
        return manifest

    def _post(self, names: tuple[str, ...], make: Make, task_run_id: UUID | None) -> None:
        self._poster.post(self._key(*names), make, task_run_id)

    def _key(self, *names: str) -> str:
        return artifact_key(self._run.pipeline.config.name, *names)


def _bar_of(step: Step) -> tuple[str, ...]:
    return ("progress", step.name) if step.is_training else ("progress", step.name, step.split)


@contextmanager
def displaying(run: Run) -> Iterator[Display]:
    """Shows live progress inside, and then the table of steps, however the block ends."""
    with posting() as poster:
        display = Display(run, poster)
        try:
            with (run.watching if isinstance(run, Follower) else watching)(display.progressed):
                yield display
        finally:
            display.show_steps()
