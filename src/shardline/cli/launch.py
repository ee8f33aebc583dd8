"""How a command calls one of the project's flows, and what it starts for that."""

import os
import threading
from collections.abc import Callable
from contextlib import ExitStack, suppress
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

from shardline.cli.bars import progress_bars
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
    """`answer` gets the report as soon as the work is done. Prefect may record it afterwards."""
    # Prefect's log goes to its server. Here it would repeat each error, with pages of frames.
    os.environ.setdefault("PREFECT_LOGGING_HANDLERS_CONSOLE_LEVEL", "CRITICAL")
    with ExitStack() as afterwards:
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
        recording = _Recording(call, Follower(run))
        afterwards.push(recording.finish)
        with open_cluster(pipeline.config.cluster, root) as cluster:
            if not run.is_cached:
                cluster.start()
                recording.start()
            with progress_bars():
                return recording.follower.lead()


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
        with progress_bars():
            return flow()


class _Recording:
    """A temporary server, and a thread in which the flow follows the run once that answers."""

    def __init__(self, call: _Call, follower: Follower) -> None:
        self.follower, self._call = follower, call
        self._server = ExitStack()
        self._thread: threading.Thread | None = None
        self._turn = threading.Lock()  # the flow's while it runs, or ours so that it never does
        self._error: Exception | None = None

    def start(self) -> threading.Thread:
        """Prefect is imported in this thread, and so before any work.

        Ray's first task imports some of the same packages, and two threads that import one
        package at once can both fail.
        """
        if not self._thread:
            server = prefect_server(self._call.pipeline.root, new_password())
            wait = self._server.enter_context(server)
            arguments = self._call.load(), wait
            self._thread = threading.Thread(target=self._record, args=arguments, daemon=True)
            self._thread.start()
        return self._thread

    def finish(self, failure: type[BaseException] | None, *_: object) -> None:
        """After a Ctrl-C, it waits only for a flow that has begun, which would stay Running."""
        status = errors.status("Recording the run in Prefect. Ctrl-C skips that.")
        with suppress(KeyboardInterrupt), status, self._server:
            if failure is not KeyboardInterrupt:
                with suppress(KeyboardInterrupt):
                    self.start().join()
            self._turn.acquire()
            if self._error and not failure:  # read now: stopping the server fails a waiting thread
                errors.print(
                    f"Warning: the run is done, but Prefect has no record of it. {self._error}"
                )

    def _record(self, loaded: Any, wait: Wait) -> None:
        follower: Any = self.follower
        opened_run.set(follower)
        try:
            flow = self._call.ready(loaded, wait)
            with self._turn:
                flow()
        except Exception as error:
            self._error = error
