"""The commands that run one of the project's flows."""

import os
from functools import partial
from pathlib import Path

from shardline.cli.bars import progress_bars
from shardline.cli.options import ConfigFile, Force, Json, RetrySetAside, Set
from shardline.cli.summary import print_report
from shardline.cli.terminal import errors, results_only
from shardline.cluster.connection import INLINE, open_cluster
from shardline.cluster.services import find_services
from shardline.config import parse_overrides
from shardline.engine import Goal, Pipeline, Report, plan_steps
from shardline.engine.pipeline import forcing
from shardline.errors import ConfigError
from shardline.lineage import ProjectCode


def run(
    config: ConfigFile,
    /,
    *,
    overrides: Set = (),
    force: Force = (),
    retry_set_aside: RetrySetAside = False,
    json: Json = False,
) -> None:
    """Preprocess, then train, skipping all that is unchanged."""
    print_report(run_flow("pipeline", config, overrides, forcing(force, retry_set_aside)), json)


def preprocess(
    config: ConfigFile,
    /,
    *,
    overrides: Set = (),
    force: Force = (),
    retry_set_aside: RetrySetAside = False,
    json: Json = False,
) -> None:
    """Bring every stage and export up to date."""
    print_report(run_flow("preprocess", config, overrides, forcing(force, retry_set_aside)), json)


def train(
    config: ConfigFile,
    /,
    *,
    overrides: Set = (),
    force: Force = (),
    retry_set_aside: RetrySetAside = False,
    json: Json = False,
) -> None:
    """Train the model, after bringing the stages that it needs up to date."""
    print_report(run_flow("train", config, overrides, forcing(force, retry_set_aside)), json)


def run_flow(
    name: Goal, config: Path, overrides: tuple[str, ...], force: tuple[str, ...]
) -> Report:
    from shardline.orchestration.login import new_password
    from shardline.orchestration.server import prefect_server

    with results_only():
        pipeline = Pipeline(config, parse_overrides(overrides), force)
        steps = pipeline.steps_for(name)
        # Before any server starts, a plan finds a bad config, and says whether Ray is needed. With
        # `shardline up` none has to start, and the flow's own plan is enough.
        up = find_services(pipeline.root)
        starts_ray = not up and not plan_steps(pipeline, steps).is_cached
        if not (pipeline.root / "flows" / f"{name}.py").is_file():
            raise ConfigError(
                f"{pipeline.root} has no flows/{name}.py. `shardline init {pipeline.root}` adds "
                "the project's folders, and keeps the files that are there."
            )
        # Prefect's log goes to its server. Here it would repeat each error, with pages of frames.
        os.environ.setdefault("PREFECT_LOGGING_HANDLERS_CONSOLE_LEVEL", "CRITICAL")
        with (
            prefect_server(pipeline.root, new_password()) as wait,
            open_cluster(pipeline.config.cluster, pipeline.root) as cluster,
        ):
            if starts_ray and cluster.address != INLINE:
                cluster.start()
            with errors.status("Starting Prefect"):
                flow = ProjectCode(pipeline.root).load(f"flows.{name}:{name}")
                wait()
            if up and up.serves(os.environ["PREFECT_API_URL"]):
                from shardline.orchestration.commands import run_as_deployed

                flow = partial(run_as_deployed, pipeline.root, name, flow)
            with progress_bars():
                return flow(str(config.resolve()), list(overrides), list(force))
