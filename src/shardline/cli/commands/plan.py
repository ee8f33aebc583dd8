from shardline.api import functions
from shardline.cli.options import ConfigFile, Force, Json, RetrySetAside, Set
from shardline.cli.summary import print_report
from shardline.cli.terminal import results_only
from shardline.config import parse_overrides


def plan(
    config: ConfigFile,
    /,
    *,
    overrides: Set = (),
    force: Force = (),
    retry_set_aside: RetrySetAside = False,
    json: Json = False,
) -> None:
    """Say what would run and why. Starts nothing."""
    with results_only():
        report = functions.plan(
            config, parse_overrides(overrides), force, retry_set_aside=retry_set_aside
        )
    print_report(report, json)
