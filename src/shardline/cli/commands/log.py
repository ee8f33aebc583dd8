from collections.abc import Iterable
from typing import Annotated

from cyclopts import Parameter, validators

from shardline.api.versions import log as logic
from shardline.cli.options import ConfigFile, Json, Set
from shardline.cli.terminal import results_only
from shardline.cli.text import print_json, say
from shardline.config import parse_overrides
from shardline.engine.versions.version import SHORT_ID

Last = Annotated[
    int | None, Parameter(help="Show only this many.", validator=validators.Number(gte=1))
]


def log(
    config: ConfigFile, /, *, last: Last = None, overrides: Set = (), json: Json = False
) -> None:
    """List the versions, the newest first, each with its reason."""
    with results_only():
        versions = logic.log(config, parse_overrides(overrides))[:last]
    if json:
        print_json({"versions": [version.to_json() for version in versions]})
    elif versions:
        print_versions(versions)
    else:
        say("There are no versions yet. Run the pipeline to make one.")


def print_versions(versions: Iterable[logic.VersionReport]) -> None:
    for version in versions:
        say(headline(version), "bold" if version.kept else "dim")
        for reason in version.reasons:
            say(f"    {reason}")


def headline(version: logic.VersionReport) -> str:
    parts = (
        version.id[:SHORT_ID],
        version.date.isoformat(timespec="seconds"),
        "rows: " + ", ".join(f"{split} {rows:,}" for split, rows in version.rows.items()),
        version.model and "with a model",
        version.tags and f"[{', '.join(version.tags)}]",
        not version.kept and "(removed by gc)",
    )
    return "  ".join(part for part in parts if isinstance(part, str))
