from typing import Annotated

from cyclopts import Parameter

from shardline.api import verify as logic
from shardline.cli.bars import progress_bars
from shardline.cli.options import ConfigFile, Flag, Json, Set
from shardline.cli.summary import print_report
from shardline.cli.terminal import results_only
from shardline.cli.text import amount, print_json, say
from shardline.config import parse_overrides
from shardline.formats.display.samples import counted
from shardline.store.layout import TAGS
from shardline.store.upkeep.faults import Fault, Use

Repair = Annotated[Flag, Parameter(help="Remove bad files and rebuild them.")]


def verify(
    config: ConfigFile, /, *, repair: Repair = False, overrides: Set = (), json: Json = False
) -> int:
    """Check every checksum in the store."""
    with results_only(), progress_bars():
        verdict = (logic.repair if repair else logic.verify)(config, parse_overrides(overrides))
    if json:
        print_json(verdict)
    else:
        _print_faults(verdict.faults)
        found = counted(len(verdict.faults), "fault")
        say(f"Checked {amount(verdict.files, verdict.bytes)}: {found}.")
        if verdict.faults and repair:
            _print_repair(verdict)
        elif verdict.faults:
            say("Add --repair to have them rebuilt.")
    return 0 if verdict.ok else 1


def _print_repair(verdict: logic.Verdict) -> None:
    if verdict.rebuilt:
        print_report(verdict.rebuilt, as_json=False)
    if verdict.remaining:
        _print_faults(verdict.remaining)
        uses = [use for fault in verdict.remaining for use in fault.uses]
        for name in sorted({use.pipeline for use in uses if use.is_latest} - {verdict.pipeline}):
            say(f"Only the pipeline {name} can rebuild its files: run it.")
        if not all(use.is_latest for use in uses):
            say(
                "Only an older version's own code and data can rebuild its files. "
                "`shardline gc --keep 1` drops older versions that have no tag."
            )
    say(f"The pipeline {verdict.pipeline} is {'whole' if verdict.ok else 'still damaged'}.")


def _print_faults(faults: list[Fault]) -> None:
    for fault in faults:
        say(f"{fault.path} is {fault.problem}", "red")
        unlisted = "move or delete this tag" if TAGS.match(fault.path) else "no version lists it"
        for line in [*map(_describe, fault.uses)] or [unlisted]:
            say(f"  {line}")


def _describe(use: Use) -> str:
    origin = f", from {use.origin}" if use.origin else ""
    age = "" if use.is_latest else ", in an older version"
    tags = f", tagged {', '.join(use.tags)}" if use.tags else ""
    return f"{use.role} of {use.pipeline}: {use.stage} ({use.split}){origin}{age}{tags}"
