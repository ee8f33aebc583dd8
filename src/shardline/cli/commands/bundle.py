from pathlib import Path
from typing import Annotated, Any

from cyclopts import Parameter

from shardline.cli.options import ConfigFile, Json, Set
from shardline.cli.terminal import results_only
from shardline.cli.text import print_json, say
from shardline.config import parse_overrides


def bundle(
    config: ConfigFile,
    folder: Annotated[Path, Parameter(name="DIR", help="A new folder, or an earlier bundle.")],
    /,
    *,
    overrides: Set = (),
    json: Json = False,
) -> None:
    """Write the stages, fitted values and model to one folder, for serving."""
    from shardline.api import bundling
    from shardline.api.serving.description import Description
    from shardline.formats.schema import schema_from_text

    with results_only():
        written = bundling.bundle(config, folder, parse_overrides(overrides))
    made = Description.read(written)
    given = schema_from_text(made.columns.given)
    summary = {
        "folder": str(written),
        "version": made.version,
        "inputs": {name: str(given.field(name).type) for name in made.columns.required},
        "stages": [stage.name for stage in made.maps],
        "passed_over": made.passed_over,
        "model": made.model.file if made.model else None,
    }
    (print_json if json else _print)(summary)


def _print(summary: dict[str, Any]) -> None:
    inputs = ", ".join(f"{name} ({kind})" for name, kind in summary["inputs"].items())
    steps = ", ".join([*summary["stages"], *["the model"] * bool(summary["model"])])
    say(f"The bundle takes {inputs or 'any of the columns'}, and runs {steps or 'no stage'}.")
    if summary["passed_over"]:
        say(f"It passes over {', '.join(summary['passed_over'])}.")
