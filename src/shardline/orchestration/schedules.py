"""Keeps a project's Prefect deployments equal to the `schedule:` sections of its configs."""

from collections.abc import Iterator
from contextlib import suppress
from datetime import UTC, datetime
from pathlib import Path
from typing import Any
from uuid import UUID

from prefect import Flow
from prefect.client.orchestration import SyncPrefectClient
from prefect.client.schemas import filters
from prefect.client.schemas.actions import (
    DeploymentScheduleCreate,
    GlobalConcurrencyLimitUpdate,
    WorkPoolCreate,
)
from prefect.client.schemas.objects import ConcurrencyLimitStrategy, ConcurrencyOptions
from prefect.client.schemas.responses import DeploymentResponse
from prefect.client.schemas.schedules import CronSchedule, IntervalSchedule
from prefect.exceptions import ObjectAlreadyExists, ObjectNotFound
from prefect.workers.process import ProcessWorker

from shardline.config import Timetable
from shardline.digests import digest_of
from shardline.engine.config import Config, load_config
from shardline.errors import ConfigError, ShardlineError
from shardline.lineage import ProjectCode
from shardline.orchestration.abandoned import Sweeper

POOL = "shardline"
PAGE = 200
_ANCHOR = datetime(2020, 1, 1, tzinfo=UTC)  # fixed, so that deploying again moves no tick


def config_files(root: Path) -> list[Path]:
    files = (root / "configs").rglob("*.y*ml")
    return sorted(file for file in files if not file.name.startswith("."))


class Schedules:
    """The deployments of one project. Its tag tells them from all others on the server."""

    def __init__(self, client: SyncPrefectClient, root: Path) -> None:
        self._client, self._root = client, root
        self._id = digest_of(str(root))[:8]
        self._tag = self.queue = f"shardline-{self._id}"
        self.queues = ["default", self.queue]  # `prefect deploy` fills the first
        self.sweeper = Sweeper(client, POOL, self.queues)

    def create_queue(self) -> None:
        """Its runs wait in a queue of their own, which another project's `up` leaves alone."""
        template = ProcessWorker.get_default_base_job_template()
        with suppress(ObjectAlreadyExists):
            pool = WorkPoolCreate(name=POOL, type="process", base_job_template=template)
            self._client.create_work_pool(pool)
        with suppress(ObjectAlreadyExists):
            self._client.create_work_queue(self.queue, work_pool_name=POOL)

    def sync(self) -> Iterator[str | ConfigError]:
        """Deploy, update and remove, and tell of each. A broken config keeps what it had."""
        scheduled: dict[str, tuple[Config, Timetable]] = {}
        broken: set[str] = set()
        for file in config_files(self._root):
            path = file.relative_to(self._root).as_posix()
            try:
                config = load_config(file)
            except ConfigError as error:
                broken.add(path)
                yield error
                continue
            twin = next(
                (p for p, (other, _) in scheduled.items() if other.name == config.name), None
            )
            if config.schedule and twin:
                yield ConfigError(f"{path} has the same name as {twin}.")
            elif config.schedule:
                scheduled[path] = config, config.schedule
        current, deployed = set(), self._deployed()
        for path, (config, timetable) in scheduled.items():
            earlier = [
                d for d in deployed if d.name == config.name or d.parameters.get("config") == path
            ]
            paused = any(d.paused or _has_paused_schedule(d) for d in earlier)
            try:
                current.add(self._deploy(path, config, timetable, earlier))
                note = ", once you resume it: it is paused in Prefect" if paused else ""
                yield f"{config.name} runs {describe(timetable)}{note}."
            except (ShardlineError, ValueError) as error:  # Prefect's own checks raise the latter
                broken.add(path)
                yield ConfigError(f"{path}: {error}")
        for deployment in deployed:
            if deployment.id not in current and deployment.parameters.get("config") not in broken:
                self._client.delete_deployment(deployment.id)
                yield f"{deployment.name} is no longer scheduled."

    def recover(self) -> None:
        """While no worker runs, end what the last one left, which would block its schedules."""
        self.sweeper.sweep_with_no_worker()
        for deployment in self._deployed():
            if limit := deployment.global_concurrency_limit:
                free = GlobalConcurrencyLimitUpdate(active_slots=0)
                self._client.update_global_concurrency_limit(limit.name, free)

    def deploy_for_commands(self, kind: str, flow: Flow[..., Any]) -> UUID:
        """A deployment with no schedule and no limit. It has no tag, so `sync` leaves it alone."""
        return self._create(kind, flow, f"commands-{self._id}", enforce_parameter_schema=False)

    def _deploy(
        self, path: str, config: Config, timetable: Timetable, earlier: list[DeploymentResponse]
    ) -> UUID:
        """What was paused in the `earlier` deployments of this config stays so."""
        kind, name = timetable.flow, config.name
        flow = ProjectCode(self._root).load(f"flows.{kind}:{kind}")
        if not isinstance(flow, Flow):
            raise ConfigError(f"{kind} in flows/{kind}.py is not a Prefect flow.")
        form = flow.parameters.model_dump_for_openapi()
        version = digest_of(path, timetable.model_dump(mode="json"), form)
        with suppress(ObjectNotFound):
            before = self._client.read_deployment_by_name(f"{flow.name}/{name}")
            if self._tag not in before.tags:  # another project's, which is not ours to overwrite
                name = f"{name}-{self._id}"
                before = self._client.read_deployment_by_name(f"{flow.name}/{name}")
            if before.version == version:
                return before.id
        active = not any(map(_has_paused_schedule, earlier))
        return self._create(
            kind,
            flow,
            name,
            version=version,
            paused=any(deployment.paused for deployment in earlier),
            schedules=[DeploymentScheduleCreate(schedule=_schedule(timetable), active=active)],
            # A tick during a run is dropped. Queueing it would build a backlog.
            concurrency_limit=1,
            concurrency_options=ConcurrencyOptions(
                collision_strategy=ConcurrencyLimitStrategy.CANCEL_NEW, grace_period_seconds=60
            ),
            parameters={"config": path},
            tags=[self._tag],
        )

    def _create(self, kind: str, flow: Flow[..., Any], name: str, **settings: Any) -> UUID:
        return self._client.create_deployment(
            self._client.create_flow(flow),
            name,
            parameter_openapi_schema=flow.parameters.model_dump_for_openapi(),
            work_pool_name=POOL,
            work_queue_name=self.queue,
            entrypoint=f"flows/{kind}.py:{kind}",
            pull_steps=[
                {"prefect.deployments.steps.set_working_directory": {"directory": str(self._root)}}
            ],
            **settings,
        )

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
    seconds = timetable.interval.total_seconds() if timetable.interval else 0
    for unit, length in {"d": 86_400, "h": 3_600, "m": 60}.items():
        if seconds % length == 0:
            return f"every {seconds // length:.0f}{unit}"
    return f"every {seconds:g}s"


def _has_paused_schedule(deployment: DeploymentResponse) -> bool:
    return any(not schedule.active for schedule in deployment.schedules)


def _schedule(timetable: Timetable) -> CronSchedule | IntervalSchedule:
    if timetable.interval:
        return IntervalSchedule(
            interval=timetable.interval, anchor_date=_ANCHOR, timezone=timetable.timezone
        )
    return CronSchedule(cron=timetable.cron or "", timezone=timetable.timezone)
