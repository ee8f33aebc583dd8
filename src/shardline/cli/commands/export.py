from typing import Annotated, Literal

from cyclopts import Parameter

from shardline.cli.options import ConfigFile, Json, Set, Stage
from shardline.cli.terminal import results_only
from shardline.cli.text import print_json, say, say_table
from shardline.config import parse_overrides
from shardline.formats.display.samples import counted

Folder = Annotated[str, Parameter(help="Where to write. An earlier export there is replaced.")]
Format = Annotated[Literal["parquet"], Parameter(help="The format of the files.")]
Version = Annotated[str | None, Parameter(help="A tag, id or date, by default the current one.")]


def export(
    config: ConfigFile,
    folder: Folder,
    /,
    *,
    format: Format = "parquet",
    stage: Stage = None,
    version: Version = None,
    overrides: Set = (),
    json: Json = False,
) -> None:
    """Write every split as Parquet, with a card, for pandas, DuckDB and `datasets`."""
    from shardline.api import export as logic  # Parquet is slow to import

    with results_only():
        settings = parse_overrides(overrides)
        done = logic.export(
            config, folder, format=format, stage=stage, version=version, overrides=settings
        )
    if json:
        print_json(done)
        return
    say(f"Exported to {done.folder}")
    lines = [
        (name, counted(split.rows, "row"), counted(len(split.files), "file"))
        for name, split in done.splits.items()
    ]
    say_table(lines, "<>>", indent=2)
    for warning in done.warnings:
        say(warning, "yellow")
