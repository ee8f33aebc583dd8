"""Keeps a project's Prefect deployments equal to the `schedule:` sections of its configs."""

from collections.abc import Iterator
from contextlib import suppress
from datetime import UTC, datetime
from pathlib import Path

from prefect import State
from prefect.client.orchestration import SyncPrefectClient
from prefect.client.schemas import filters
from prefect.client.schemas.actions import (
    DeploymentScheduleCreate,
    GlobalConcurrencyLimitUpdate,
    WorkPoolCreate,
)
from prefect.client.schemas.objects import ConcurrencyLimitStrategy, ConcurrencyOptions, StateType
from prefect.client.schemas.responses import DeploymentResponse
from prefect.client.schemas.schedules import CronSchedule, IntervalSchedule
from prefect.exceptions import ObjectAlreadyExists
from prefect.states import Crashed
from prefect.workers.process import ProcessWorker

from shardline.config import Config, Timetable, load_config
from shardline.digests import digest_of
from shardline.errors import ConfigError
from shardline.lineage import ProjectCode

POOL = "shardline"
PAGE = 200
_ANCHOR = datetime(2020, 1, 1, tzinfo=UTC)  # fixed, so that deploying again moves no tick


def create_pool(client: SyncPrefectClient) -> None:
    template = ProcessWorker.get_default_base_job_template()
    with suppress(ObjectAlreadyExists):
        client.create_work_pool(
            WorkPoolCreate(name=POOL, type="process", base_job_template=template)
        )


def config_files(root: Path) -> list[Path]:
    files = (root / "configs").rglob("*.y*ml")
    return sorted(file for file in files if not file.name.startswith("."))


class Schedules:
    """The deployments of one project. Its tag tells them from all others on the server."""

    def __init__(self, client: SyncPrefectClient, root: Path) -> None:
        self._client, self._root = client, root
        self._tag = f"shardline-{digest_of(str(root))[:8]}"

    def sync(self) -> Iterator[str | ConfigError]:
        """Deploy, update and remove, and tell of each. A broken config keeps what it had."""
        left = {deployment.parameters.get("config"): deployment for deployment in self._deployed()}
        names: dict[str, str] = {}
        for file in config_files(self._root):
            path = file.relative_to(self._root).as_posix()
            before = left.pop(path, None)
            try:
                config = load_config(file)
                if config.schedule and names.setdefault(config.name, path) != path:
                    raise ConfigError(f"{names[config.name]} has the same name as {path}.")
                if config.schedule:
                    yield self._deploy(path, config, config.schedule, before)
                elif before:
                    left[path] = before
            except ConfigError as error:
                yield error
        current = {deployment.id: deployment for deployment in self._deployed()}
        for was, deployment in left.items():
            # A config that was moved has taken its deployment along.
            if (now := current.get(deployment.id)) and now.parameters.get("config") == was:
                self._client.delete_deployment(deployment.id)
                yield f"{deployment.name} is no longer scheduled."

    def release_abandoned_runs(self) -> None:
        """End the runs of a worker that is gone, which would block their schedules for ever."""
        active = [StateType.PENDING, StateType.RUNNING, StateType.CANCELLING]
        state = filters.FlowRunFilterState(type=filters.FlowRunFilterStateType(any_=active))
        for deployment in self._deployed():
            own = filters.FlowRunFilterDeploymentId(any_=[deployment.id])
            runs = filters.FlowRunFilter(deployment_id=own, state=state)
            for run in self._client.read_flow_runs(flow_run_filter=runs):
                crashed: State[None] = Crashed(message="`shardline up` ended during this run.")
                self._client.set_flow_run_state(run.id, crashed, force=True)
            if limit := deployment.global_concurrency_limit:
                free = GlobalConcurrencyLimitUpdate(active_slots=0)
                self._client.update_global_concurrency_limit(limit.name, free)

    def _deploy(
        self, path: str, config: Config, timetable: Timetable, before: DeploymentResponse | None
    ) -> str:
        kind = timetable.flow
        flow_id = self._client.create_flow(
            flow := ProjectCode(self._root).load(f"flows.{kind}:{kind}")
        )
        version = digest_of(
            timetable.model_dump(mode="json"), flow.parameters.model_dump(mode="json")
        )
        said = f"{config.name} runs {describe(timetable)}."
        if before and (before.name, before.flow_id) != (config.name, flow_id):
            self._client.delete_deployment(before.id)
        elif before and before.version == version:
            return said  # a schedule that was paused in the UI stays so
        self._client.create_deployment(
            flow_id,
            config.name,
            version=version,
            schedules=[DeploymentScheduleCreate(schedule=_schedule(timetable))],
            # A tick during a run is dropped. Queueing it would build a backlog.
            concurrency_limit=1,
            concurrency_options=ConcurrencyOptions(
                collision_strategy=ConcurrencyLimitStrategy.CANCEL_NEW, grace_period_seconds=60
            ),
            parameters={"config": path},
            parameter_openapi_schema=flow.parameters.model_dump_for_openapi(),
            work_pool_name=POOL,
            tags=[self._tag],
            entrypoint=f"flows/{kind}.py:{kind}",
            pull_steps=[
                {"prefect.deployments.steps.set_working_directory": {"directory": str(self._root)}}
            ],
        )
        return said

    def _deployed(self) -> list[DeploymentResponse]:
        own = filters.DeploymentFilter(tags=filters.DeploymentFilterTags(all_=[self._tag]))
        found: list[DeploymentResponse] = []
        while page := self._client.read_deployments(
            deployment_filter=own, limit=PAGE, offset=len(found)
        ):
            found += page
        return found


def describe(timetable: Timetable) -> str:
    if timetable.cron:
        return f"at {timetable.cron} ({timetable.timezone})"
    return f"every {timetable.interval}"


def _schedule(timetable: Timetable) -> CronSchedule | IntervalSchedule:
    if timetable.interval:
        return IntervalSchedule(
            interval=timetable.interval, anchor_date=_ANCHOR, timezone=timetable.timezone
        )
    return CronSchedule(cron=timetable.cron or "", timezone=timetable.timezone)
