"""How a command calls one of the project's flows, and what it starts for that."""

import os
from collections.abc import Callable
from contextlib import ExitStack
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

from shardline.cli.bars import progress_bars
from shardline.cli.exits import exiting_plainly
from shardline.cli.recording import Recording
from shardline.cli.terminal import errors, results_only
from shardline.cluster.connection import INLINE, open_cluster
from shardline.cluster.services import find_services
from shardline.config import parse_overrides
from shardline.engine import Goal, Pipeline, Report, open_run, plan_steps
from shardline.errors import ConfigError
from shardline.lineage import ProjectCode
from shardline.orchestration.following import Follower
from shardline.orchestration.login import new_password, sets_retries
from shardline.orchestration.server import Wait, existing_server, prefect_server
from shardline.orchestration.shipped import is_as_shipped, opened_run


def run_flow(
    name: Goal,
    config: Path,
    overrides: tuple[str, ...],
    force: tuple[str, ...],
    answer: Callable[[Report], None],
) -> None:
    """`answer` gets the report, or the error is printed, as soon as the work ends.

    Prefect may record the run afterwards.
    """
    # Prefect's log goes to its server. Here it would repeat each error, with pages of frames.
    os.environ.setdefault("PREFECT_LOGGING_HANDLERS_CONSOLE_LEVEL", "CRITICAL")
    with ExitStack() as afterwards, exiting_plainly():
        with results_only():
            pipeline = Pipeline(config, parse_overrides(overrides), force)
            call = _Call(pipeline, name, (str(config.resolve()), list(overrides), list(force)))
            report = _run(call, afterwards)
        answer(report)


@dataclass(frozen=True)
class _Call:
    pipeline: Pipeline
    name: Goal
    arguments: tuple[str, list[str], list[str]]

    def load(self) -> Any:
        """The flow. Loading it imports Prefect."""
        return ProjectCode(self.pipeline.root).load(f"flows.{self.name}:{self.name}")

    def ready(self, flow: Any, wait: Wait) -> Callable[[], Report]:
        """The flow with its arguments, once the server answers."""
        root = self.pipeline.root
        wait()
        if (up := find_services(root)) and up.serves(os.environ["PREFECT_API_URL"]):
            from shardline.orchestration.commands import run_as_deployed

            flow = partial(run_as_deployed, root, self.name, flow)
        return partial(flow, *self.arguments)


def _run(call: _Call, afterwards: ExitStack) -> Report:
    """A plan comes before any server starts. It finds a bad config, and says if Ray is needed."""
    pipeline, steps = call.pipeline, call.pipeline.steps_for(call.name)
    root = pipeline.root
    if not (root / "flows" / f"{call.name}.py").is_file():
        plan_steps(pipeline, steps)  # a bad config is the likelier mistake
        raise ConfigError(
            f"{root} has no flows/{call.name}.py. `shardline init {root}` adds "
            "the project's folders, and keeps the files that are there."
        )
    if find_services(root):  # nothing has to start, so the flow's own plan is enough
        return _through_flow(call, starts_ray=False)
    server = existing_server(None)
    if not is_as_shipped(root, call.name) or sets_retries():
        return _through_flow(call, starts_ray=not plan_steps(pipeline, steps).is_cached)
    with open_run(pipeline, steps) as run:
        # Inline, the project's code would share this process with Prefect's imports.
        if server or (pipeline.config.cluster == INLINE and not run.is_cached):
            opened_run.set(run)
            afterwards.callback(opened_run.set, None)
            return _through_flow(call, starts_ray=not run.is_cached)
        follower = Follower(run)
        recording = Recording(follower, lambda: partial(call.load(), *call.arguments))
        afterwards.push(recording.finish)
        with open_cluster(pipeline.config.cluster, root) as cluster:
            if not run.is_cached:
                cluster.start()
                recording.start()
            with progress_bars():
                return follower.lead()


def _through_flow(call: _Call, *, starts_ray: bool) -> Report:
    root = call.pipeline.root
    with (
        prefect_server(root, new_password()) as wait,
        open_cluster(call.pipeline.config.cluster, root) as cluster,
    ):
        if starts_ray and cluster.address != INLINE:
            cluster.start()
        with errors.status("Starting Prefect"):
            flow = call.ready(call.load(), wait)
        import httpx

        try:
            with progress_bars():
                return flow()
        except httpx.TransportError:
            wait()  # names the server, if it was that and not one of the flow's own
            raise
