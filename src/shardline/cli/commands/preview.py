import sys
from pathlib import Path
from typing import Annotated

from cyclopts import Parameter

from shardline.cli.options import ConfigFile, Flag, Json, Set, Split, Stage
from shardline.cli.terminal import errors, results_only
from shardline.cli.text import literal, print_json, say, say_rows
from shardline.config import find_root, parse_overrides
from shardline.errors import ShardlineError
from shardline.formats.display.samples import counted
from shardline.inspection import preview as logic

Rows = Annotated[int, Parameter(help="How many of the source's rows to take.")]
Pdb = Annotated[Flag, Parameter(help="Open a debugger where a stage fails.")]


def preview(
    config: ConfigFile,
    /,
    *,
    rows: Rows = logic.ROWS,
    stage: Stage = None,
    split: Split = None,
    pdb: Pdb = False,
    overrides: Set = (),
    json: Json = False,
) -> int:
    """Run the stages on a few rows, in this process. Writes nothing to the store."""
    stages = logic.preview(config, parse_overrides(overrides), stage, split, rows)
    try:
        if json:
            with results_only():
                done = list(stages)
            print_json({"stages": done})
        else:
            for previewed in stages:
                _print(previewed)
    except ShardlineError as error:
        if not (pdb and error.__cause__):
            raise
        errors.print(f"Error: {error}")
        with results_only():
            _post_mortem(error.__cause__, find_root(config))
        return 1
    return 0


def _print(stage: logic.Previewed) -> None:
    title, rows = f"{stage.name} ({stage.split})", counted(stage.rows, "row")
    if stage.fitted_on:
        say(f"{title}: fitted on {stage.fitted_on}, {rows}", "bold")
        say(f"      {literal(stage.value)}")
    else:
        columns = ", ".join(f"{name}: {kind}" for name, kind in stage.schema.items())
        say(f"{title}: {rows} of {columns}" if columns else f"{title}: {rows}", "bold")
        say_rows(stage.samples)
    if stage.set_aside:
        say("  Set aside:", "yellow")
        say_rows(stage.set_aside)
    if stage.dropped:
        say("  Dropped:", "yellow")
        say_rows(stage.dropped)
    for text in stage.warnings:
        say(f"  Warning: {text}", "yellow")
    say()


def _post_mortem(error: BaseException, root: Path) -> None:
    """Debug in the project's innermost frame, and not in a library that it called."""
    import pdb

    level, own = error.__traceback__, None
    while level:
        file = Path(level.tb_frame.f_code.co_filename)
        if file.is_relative_to(root) and not file.is_relative_to(sys.prefix):
            own = level
        level = level.tb_next
    if own:
        own.tb_next = None
    pdb.post_mortem(error.__traceback__)
