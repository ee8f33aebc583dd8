"""A run's steps as Prefect task runs."""

from collections.abc import Sequence
from contextlib import AbstractContextManager
from pathlib import Path
from typing import Any

from prefect import State, Task, get_run_logger
from prefect.futures import PrefectFuture, wait
from prefect.runtime import flow_run as current_run
from prefect.states import Completed

from shardline.config import TRAIN, load_config, parse_overrides
from shardline.errors import ConfigError
from shardline.pipeline import Goal, Outcome, Pipeline, Report, Run, Step, open_run


def run_name() -> str:
    """The name of the current flow run: that of its pipeline."""
    parameters = current_run.parameters
    config = Path(parameters["config"])
    try:
        return load_config(config, parse_overrides(parameters.get("overrides") or ())).name
    except ConfigError:
        return config.stem  # the flow is about to fail with the reason


def flow_run(
    goal: Goal, config: str, overrides: Sequence[str], force: Sequence[str]
) -> AbstractContextManager[Run]:
    """The run that a flow's parameters ask for."""
    pipeline = Pipeline(config, parse_overrides(overrides), force)
    return open_run(pipeline, pipeline.steps_for(goal))


def submit_steps(run: Run, stage: Task[..., Any], train: Task[..., Any] | None = None) -> Report:
    """Run a task for each step once its parents are done, side by side where the graph allows."""
    futures: dict[Step, PrefectFuture[Any]] = {}
    for step in run.steps:
        task = train if train and step.name == TRAIN else stage
        futures[step] = task.submit(run, step, wait_for=[futures[p] for p in step.parents])
    wait(list(futures.values()))
    return run.report()


def final_state(outcome: Outcome) -> State[Any]:
    """The state that a step's task ends in: Cached if nothing had to be done."""
    if outcome.status == "cached":
        return Completed(name="Cached", message="Its lineage is unchanged.")
    message = "; ".join(outcome.reasons)
    get_run_logger().info("Ran in %.1f s, because: %s", outcome.seconds, message)
    return Completed(message=message)
