"""The command that runs a flow as a job of a Ray cluster."""

import shlex
import sys
import tempfile
import uuid
from contextlib import suppress
from pathlib import Path
from typing import Annotated

from cyclopts import Parameter

from shardline.cli.commands.job import Address, find_dashboard
from shardline.cli.options import ConfigFile, Flag, Force, Json, RetrySetAside, Set
from shardline.cli.summary import print_report
from shardline.cli.terminal import errors, results_only
from shardline.cli.text import print_json, say
from shardline.cluster.services import Services, find_services
from shardline.cluster.shipping.package import PROJECT_FOLDER
from shardline.config import parse_overrides
from shardline.engine import Goal, Pipeline, Report, plan_steps
from shardline.engine.pipeline import forcing
from shardline.errors import ClusterError, ConfigError, StoppedError
from shardline.orchestration import submission
from shardline.orchestration.jobs import Jobs, JobState
from shardline.orchestration.submission import Ticket
from shardline.store import in_use

Flow = Annotated[Goal, Parameter(help="The flow to run.")]
Detach = Annotated[Flag, Parameter(help="Print the job's id, and do not wait.")]


def submit(
    config: ConfigFile,
    /,
    *,
    address: Address = None,
    flow: Flow = "pipeline",
    overrides: Set = (),
    force: Force = (),
    retry_set_aside: RetrySetAside = False,
    json: Json = False,
    detach: Detach = False,
) -> int:
    """Send the project to a Ray cluster, and run a flow there. Ctrl-C stops the job."""
    force = forcing(force, retry_set_aside)
    with results_only():
        pipeline = Pipeline(config, parse_overrides(overrides), force)
        plan_steps(pipeline, pipeline.steps_for(flow))
    services = find_services(pipeline.root)
    url = find_dashboard(address, services)
    up = services if services and services.ray_dashboard == url else None
    config = config.resolve()
    id_ = f"{pipeline.config.name}-{uuid.uuid4().hex[:12]}".lstrip("-")
    command = [
        *(sys.executable if up else "python", "-P", "-m", "shardline", "job", "main", id_, flow),
        f"{PROJECT_FOLDER}/{config.relative_to(pipeline.root)}",
        *(f"--set={override}" for override in (*overrides, *submission.placement(pipeline, up))),
        *(f"--force={stage}" for stage in force),
        *["--detach"] * detach,
    ]
    ticket = Ticket(pipeline.store, id_)
    with tempfile.TemporaryDirectory() as folder:
        package = Path(folder, "package.zip")
        packed = submission.pack(pipeline, [config, pipeline.root / f"flows/{flow}.py"], package)
        jobs = Jobs(url)
        environment, withheld = submission.environment(pipeline, _prefect_api(services, url))
        if withheld:
            errors.print(f"Not passed on, as they may be secrets: {', '.join(withheld)}.")
        pipeline.store.create()
        with in_use(pipeline.store):
            if not up:  # its only node is this machine
                submission.stow_the_rest(pipeline, packed)
            ticket.write()
        try:
            jobs.submit(id_, f"exec {shlex.join(command)}", package, environment)
            errors.print(f"Submitted the job {id_} to {url}.")
            if detach:
                if json:
                    print_json({"id": id_, "address": url})
                else:
                    say(id_)
                return 0
            state = jobs.follow(id_, sys.stderr.write)
        except KeyboardInterrupt:
            errors.print(f"Stopping the job {id_}.")
            with suppress(ConfigError):  # it never arrived
                jobs.stop(id_)
            raise
    if state.status == "succeeded":
        print_report(Report.from_json(ticket.report()), json)
    return _exit_status(state)


def _prefect_api(services: Services | None, url: str) -> str | None:
    from shardline.orchestration.server import existing_server

    api = existing_server(services)
    why = submission.why_unseen(api, url)
    if (
        services
        and services.password_file
        and services.serves(api)
        and services.ray_dashboard != url
    ):
        why = "Only the Ray of `shardline up` has its Prefect's password"
    if why:
        errors.print(f"{why}, so the run will not show in a UI, unless the cluster sets its own.")
        return None
    return api


def _exit_status(state: JobState) -> int:
    """A job that exits with an error has said why in its log."""
    if state.status == "stopped":
        raise StoppedError(f"The job {state.id} was stopped. Finished shards are kept.")
    if state.status == "succeeded" or state.exit_code in (1, 2):
        return state.exit_code or 0
    cause = state.problem or f"its driver ended with status {state.exit_code}."
    raise ClusterError(f"The job {state.id} failed: {cause}")
