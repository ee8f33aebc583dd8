"""A run's steps as Prefect task runs, and the states that they and their flow end in.

Shardline's errors become states and are not raised into Prefect, which would log its own frames.
"""

from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager
from functools import wraps
from pathlib import Path
from typing import Any, ParamSpec

from coolname.data import config as word_lists
from prefect import State, Task, get_run_logger
from prefect.runtime import flow_run as current_run
from prefect.states import Cancelled, Completed, Failed

from shardline.config import TRAIN, parse_overrides
from shardline.engine import Goal, Pipeline, Report, Run, Step, open_run
from shardline.engine.config import load_config
from shardline.errors import ConfigError, ShardlineError, StoppedError
from shardline.orchestration.following import Follower
from shardline.orchestration.futures import tracking
from shardline.orchestration.shipped import opened_run
from shardline.orchestration.ui.log import current_log

P = ParamSpec("P")


def run_name() -> str:
    """The name of the current flow run: the one that it was given, or else its pipeline's."""
    if current_run.name and not _is_made_up(current_run.name):
        return current_run.name
    parameters = current_run.parameters
    config = Path(parameters["config"])
    try:
        return load_config(config, parse_overrides(parameters.get("overrides") or ())).name
    except ConfigError:
        return config.stem  # the flow is about to fail with the reason


def _is_made_up(name: str) -> bool:
    """Whether Prefect could have drawn it. Nothing else tells a typed name from a drawn one."""
    adjective, _, animal = name.partition("-")
    return adjective in _words("adj_any") and animal in _words("subj")


def _words(kind: str) -> set[str]:
    lists: Any = word_lists
    return {word for part in lists[kind]["lists"] for word in lists[part]["words"]}


def plain_errors(function: Callable[P, Report]) -> Callable[P, Any]:
    """Ends a flow in Failed or Cancelled with the message alone. Its caller gets the error."""

    @wraps(function)
    def flow(*args: P.args, **kwargs: P.kwargs) -> Report | State[Any]:
        log = current_log()
        try:
            return function(*args, **kwargs)
        except StoppedError as error:
            return Cancelled(message=str(error), data=error)
        except ShardlineError as error:
            log.flow_failed(error)
            return Failed(message=log.masked(str(error)), data=error)

    return flow


def flow_run(
    goal: Goal, config: str, overrides: Sequence[str], force: Sequence[str]
) -> AbstractContextManager[Run]:
    """The run that a flow's parameters ask for."""
    opened = opened_run.get()
    pipeline = opened.pipeline if opened else Pipeline(config, parse_overrides(overrides), force)
    current_log().keep_out_secrets_of(pipeline.steps)
    return _taken(opened) if opened else open_run(pipeline, pipeline.steps_for(goal))


@contextmanager
def _taken(run: Run) -> Iterator[Run]:
    """Leaving stops the work, as Prefect waits for the tasks. A follower's end stops nothing."""
    try:
        yield run
    finally:
        if not isinstance(run, Follower):
            run.stop()


def submit_steps(run: Run, stage: Task[..., Any], train: Task[..., Any] | None = None) -> Report:
    """The loop that the shipped flows hold, as one call."""
    with tracking(run) as futures:
        for step in futures.ready():
            task = train if train and step.name == TRAIN else stage
            futures.add(step, task.submit(run, step, wait_for=futures.before(step)))
    return run.report()


def build_step(run: Run, step: Step) -> State[Any]:
    """Build a step, and give the state that its task ends in: Cached if nothing had to be done."""
    log = current_log()
    log.began(step)
    try:
        outcome = run.build(step)
    except StoppedError:
        message = "Another step failed, or the run was cancelled or paused."
        get_run_logger().warning("Stopped. %s", message)
        return Cancelled(name="Stopped", message=f"{message} Finished shards are kept.")
    except ShardlineError as error:
        log.step_failed(step, error)
        return Failed(message=log.masked(str(error)).partition("\n")[0].rstrip(":"))
    except Exception as error:
        log.printed_before(error)
        raise
    if outcome.status == "cached":
        get_run_logger().info("Cached. Its lineage is unchanged.")
        return Completed(name="Cached", message="Its lineage is unchanged.")
    message = "; ".join(outcome.reasons)
    get_run_logger().info("Ran in %.1f s, because: %s", outcome.seconds, message)
    return Completed(message=message)
