"""Ends the runs whose process is gone. Prefect would show them as Running for ever."""

import math
from collections.abc import Collection
from contextlib import suppress
from typing import Any
from uuid import UUID

import psutil
from prefect import State
from prefect.client.orchestration import SyncPrefectClient
from prefect.client.schemas import filters
from prefect.client.schemas.objects import FlowRun, StateType
from prefect.exceptions import ObjectNotFound
from prefect.states import Crashed

_BEGUN = [StateType.RUNNING, StateType.CANCELLING]
_ACTIVE = [StateType.PENDING, *_BEGUN]
CLOCK_SLACK_SECONDS = 2


class Sweeper:
    """Looks after the runs of some queues, which no other machine may serve."""

    def __init__(self, client: SyncPrefectClient, pool: str, queues: Collection[str]) -> None:
        self._client, self._pool, self._queues = client, pool, queues
        self._suspects: set[UUID] = set()

    def sweep_with_no_worker(self) -> None:
        """After a restart, another process may have the number of a run's. It began later."""
        for run in self._runs(_ACTIVE):
            last_heard = run.updated.timestamp() if run.updated else 0
            if not _has_process(run, begun_by=last_heard + CLOCK_SLACK_SECONDS):
                self._crash(run.id)

    def sweep(self) -> None:
        """A run must have had no process at the last call either, so a worker reports first."""
        gone = {run.id for run in self._runs(_BEGUN) if not _has_process(run)}
        for id_ in gone & self._suspects:
            self._crash(id_)
        self._suspects = gone

    def _runs(self, states: list[StateType]) -> list[FlowRun]:
        state = filters.FlowRunFilterState(type=filters.FlowRunFilterStateType(any_=states))
        pool = filters.WorkPoolFilter(name=filters.WorkPoolFilterName(any_=[self._pool]))
        runs = self._client.read_flow_runs(
            flow_run_filter=filters.FlowRunFilter(state=state), work_pool_filter=pool
        )
        return [run for run in runs if run.work_queue_name in self._queues]

    def _crash(self, id_: UUID) -> None:
        crashed: State[Any] = Crashed(message="Its process is gone. Finished shards are kept.")
        active = filters.TaskRunFilterState(type=filters.TaskRunFilterStateType(any_=_ACTIVE))
        with suppress(ObjectNotFound):
            if self._client.read_flow_run(id_).state_type not in _ACTIVE:
                return  # it has just ended
            for task in self._client.read_task_runs(
                flow_run_filter=filters.FlowRunFilter(id=filters.FlowRunFilterId(any_=[id_])),
                task_run_filter=filters.TaskRunFilter(state=active),
            ):
                self._client.set_task_run_state(task.id, crashed, force=True)
            self._client.set_flow_run_state(id_, crashed, force=True)


def _has_process(run: FlowRun, begun_by: float = math.inf) -> bool:
    try:
        process = psutil.Process(int(run.infrastructure_pid or ""))
        return process.status() != psutil.STATUS_ZOMBIE and process.create_time() <= begun_by
    except (ValueError, psutil.Error):
        return False
