"""A flow run's log, made to be read: each line names its step, and an error stands once.

Prefect's engine writes to the same log, and has no settings for its lines. So they pass a filter.
"""

import logging
import re
import threading
from collections.abc import Iterable
from pathlib import Path
from traceback import TracebackException

import prefect
from prefect import get_run_logger
from prefect.runtime import flow_run, task_run

from shardline.cluster.failures.printed import printed_before
from shardline.engine import Step
from shardline.secrets import masked, secret_values

RUNS_KEPT = 256

_PREFECT = str(Path(prefect.__file__).parent)
_TRACEBACK = "Traceback (most recent call last):"
_SAID_BY_THE_STEP = re.compile(r"Finished in state |Task run failed with state: ")
_REPEATS_THE_ERROR = re.compile(r"(Finished in state Failed)\(")


class RunLog:
    def __init__(self) -> None:
        self._steps: dict[str, Step] = {}  # by the id of the task run
        self._secrets: set[str] = set()
        self._told: set[str] = set()
        self._first_with: dict[tuple[str, str], Step] = {}  # by stage and traceback
        self._lock = threading.Lock()

    def keep_out_secrets_of(self, steps: Iterable[Step]) -> None:
        args = [call.args for step in steps for call in step.stage.calls(step.split)]
        self._secrets.update(secret_values(args))

    def masked(self, text: str) -> str:
        return masked(text, self._secrets)

    def began(self, step: Step) -> None:
        self._steps[task_run.id] = step
        get_run_logger().info("Started.")

    def printed_before(self, error: Exception) -> None:
        if printed := printed_before(error, self._secrets):
            get_run_logger().info("Its last output:\n%s", printed)

    def step_failed(self, step: Step, error: Exception) -> None:
        """Another try, or another split of the stage, often fails in just the same way."""
        where, is_traced, traceback = str(error).partition(_TRACEBACK)
        with self._lock:
            self._told.add(str(error))
            first = self._first_with.get((step.name, traceback)) if is_traced else None
            self._first_with.setdefault((step.name, traceback), step)
            if first:
                get_run_logger().error("%s the same error as in %s above.", where.rstrip(), first)
            else:
                self.printed_before(error)
                get_run_logger().error("%s", error)

    def flow_failed(self, error: Exception) -> None:
        if str(error) not in self._told:
            get_run_logger().error("%s", error)

    def rewrite(self, record: logging.LogRecord) -> bool:
        """Change a line in place, and say whether it is to be kept."""
        text = record.getMessage()
        step = self._steps.get(getattr(record, "task_run_id", ""))
        if step and _SAID_BY_THE_STEP.match(text) and " will start " not in text:
            return False
        if repeated := _REPEATS_THE_ERROR.match(text):
            text = f"{repeated[1]}."
        if error := record.exc_info and record.exc_info[1]:
            if record.module in ("task_engine", "flow_engine"):
                if repr(error) in self._told:
                    return False
                self._told.add(repr(error))
                text = "Failed:"
            text += f"\n{_without_prefects_frames(error)}"
        name = step or getattr(record, "task_run_name", None)
        if name:
            text = f"{name}: {text.removeprefix(f'Stage {name}: ')}"
        record.msg, record.args, record.exc_info = self.masked(text), None, None
        return True


_logs: dict[str, RunLog] = {}


def current_log() -> RunLog:
    """The log of the current flow run. It outlives the flow's function, as Prefect's lines do."""
    for name in ("prefect.flow_runs", "prefect.task_runs"):
        logging.getLogger(name).addFilter(_rewrite)
    for old in list(_logs)[:-RUNS_KEPT]:
        _logs.pop(old, None)
    return _logs.setdefault(flow_run.id, RunLog())


def _rewrite(record: logging.LogRecord) -> bool:
    log = _logs.get(getattr(record, "flow_run_id", ""))
    try:
        return log.rewrite(record) if log else True
    except (TypeError, ValueError):  # a bad format, which the handlers report without raising
        return True


def _without_prefects_frames(error: BaseException) -> str:
    report = TracebackException.from_exception(error)
    link: TracebackException | None = report
    while link:
        link.stack[:] = [frame for frame in link.stack if not frame.filename.startswith(_PREFECT)]
        link = link.__cause__ or link.__context__
    return "".join(report.format()).rstrip()
