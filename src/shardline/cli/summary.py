"""How a command ends a run or a plan."""

from shardline.cli.terminal import results
from shardline.cli.text import print_json
from shardline.engine import Report
from shardline.engine.summary import print_summary


def print_report(report: Report, as_json: bool) -> None:
    if as_json:
        print_json(report.to_json())
    else:
        print_summary(report, results)
