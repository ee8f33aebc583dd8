"""A run's steps as Prefect task runs, and the states that they and their flow end in.

Shardline's errors become states and are not raised into Prefect, which would log its own frames.
"""

from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager
from functools import wraps
from pathlib import Path
from typing import Any, ParamSpec

from prefect import State, Task, get_run_logger
from prefect.runtime import flow_run as current_run
from prefect.states import Cancelled, Completed, Failed

from shardline.config import TRAIN, parse_overrides
from shardline.engine import Goal, Pipeline, Report, Run, Step, open_run
from shardline.engine.config import load_config
from shardline.errors import ConfigError, ShardlineError, StoppedError
from shardline.orchestration.futures import tracking

P = ParamSpec("P")


def run_name() -> str:
    """The name of the current flow run: that of its pipeline."""
    parameters = current_run.parameters
    config = Path(parameters["config"])
    try:
        return load_config(config, parse_overrides(parameters.get("overrides") or ())).name
    except ConfigError:
        return config.stem  # the flow is about to fail with the reason


def plain_errors(function: Callable[P, Report]) -> Callable[P, Any]:
    """Ends a flow in Failed or Cancelled with the message alone. Its caller gets the error."""

    @wraps(function)
    def flow(*args: P.args, **kwargs: P.kwargs) -> Report | State[Any]:
        try:
            return function(*args, **kwargs)
        except StoppedError as error:
            return Cancelled(message=str(error), data=error)
        except ShardlineError as error:
            return Failed(message=str(error), data=error)

    return flow


def flow_run(
    goal: Goal, config: str, overrides: Sequence[str], force: Sequence[str]
) -> AbstractContextManager[Run]:
    """The run that a flow's parameters ask for."""
    pipeline = Pipeline(config, parse_overrides(overrides), force)
    return open_run(pipeline, pipeline.steps_for(goal))


def submit_steps(run: Run, stage: Task[..., Any], train: Task[..., Any] | None = None) -> Report:
    """The loop that the shipped flows hold, as one call."""
    with tracking(run) as futures:
        for step in futures.ready():
            task = train if train and step.name == TRAIN else stage
            futures.add(step, task.submit(run, step, wait_for=futures.before(step)))
    return run.report()


def build_step(run: Run, step: Step) -> State[Any]:
    """Build a step, and give the state that its task ends in: Cached if nothing had to be done."""
    try:
        outcome = run.build(step)
    except StoppedError:
        message = "Another step failed, or the run was cancelled. Finished shards are kept."
        return Cancelled(name="Stopped", message=message)
    except ShardlineError as error:
        get_run_logger().error("%s", error)
        return Failed(message=str(error).partition("\n")[0].rstrip(":"))
    if outcome.status == "cached":
        return Completed(name="Cached", message="Its lineage is unchanged.")
    message = "; ".join(outcome.reasons)
    get_run_logger().info("Ran in %.1f s, because: %s", outcome.seconds, message)
    return Completed(message=message)
