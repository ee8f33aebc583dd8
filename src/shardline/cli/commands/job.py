"""The commands that look after a submitted job, and the one that the job itself runs."""

import sys
from pathlib import Path
from typing import Annotated

from cyclopts import App, Parameter

from shardline.cli.launch import run_flow
from shardline.cli.options import Force, Json, Set
from shardline.cli.summary import print_report
from shardline.cli.terminal import results
from shardline.cli.text import print_json
from shardline.cluster.services import Services, find_services
from shardline.config import find_root, parse_overrides, root_around
from shardline.engine import Goal, Report
from shardline.engine.config import load_config
from shardline.errors import ConfigError
from shardline.orchestration.jobs import Jobs, JobState, dashboard_url
from shardline.orchestration.submission import Ticket
from shardline.store import Store

Address = Annotated[
    str | None, Parameter(help="Ray's dashboard, by default that of `shardline up`.")
]
JobId = Annotated[str, Parameter(help="The id that `submit` printed.")]

job = App(name="job", help="Report on a submitted job, or stop it.")


@job.command
def status(id_: JobId, /, *, address: Address = None, json: Json = False) -> None:
    """Say whether a job is pending or running, or has succeeded, failed or been stopped."""
    _print_state(_jobs(address).state(id_), json)


@job.command
def logs(id_: JobId, /, *, address: Address = None) -> None:
    """Print what a job has written so far."""
    sys.stdout.write(_jobs(address).logs(id_))


@job.command
def stop(id_: JobId, /, *, address: Address = None, json: Json = False) -> None:
    """Stop a job. Its finished shards are kept."""
    _print_state(_jobs(address).stop(id_), json)


@job.command(show=False)
def main(
    id_: str,
    flow: Goal,
    config: Path,
    /,
    *,
    overrides: Set = (),
    force: Force = (),
    detach: bool = False,
) -> None:
    """What a job runs on the cluster. The table goes to its log if nobody waits for it."""
    store = Store.at(load_config(config, parse_overrides(overrides)).store, find_root(config))
    ticket = Ticket(store, id_)
    ticket.require()

    def answer(report: Report) -> None:
        ticket.write(report.to_json())
        if detach:
            print_report(report, as_json=False)

    run_flow(flow, config, overrides, force, answer)


def find_dashboard(address: str | None, services: Services | None) -> str:
    if address:
        return dashboard_url(address)
    if not services:
        raise ConfigError("Give the cluster's dashboard with --address, or run `shardline up`.")
    return services.ray_dashboard


def _jobs(address: str | None) -> Jobs:
    return Jobs(find_dashboard(address, find_services(root_around(Path()))))


def _print_state(state: JobState, as_json: bool) -> None:
    if as_json:
        print_json(state)
        return
    detail = state.problem or (state.exit_code and f"exit status {state.exit_code}")
    results.print(f"{state.status}: {detail}" if detail else state.status, soft_wrap=True)
