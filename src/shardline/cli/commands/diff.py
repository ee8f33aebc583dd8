from typing import Annotated

from cyclopts import Parameter

from shardline.api import diff as logic
from shardline.cli.options import ConfigFile, Json, Set, Split, Stage
from shardline.cli.terminal import results_only
from shardline.cli.text import literal, print_json, say, say_heading, say_rows, say_table
from shardline.config import parse_overrides
from shardline.engine.versions.version import SHORT_ID
from shardline.formats.display.samples import counted
from shardline.inspection.diff import Difference

Old = Annotated[str, Parameter(help="The earlier version: a tag, an id or a date.")]
New = Annotated[str | None, Parameter(help="The later version, by default the current one.")]
Key = Annotated[
    tuple[str, ...],
    Parameter(
        negative=(),
        json_list=False,
        show_default=False,
        help="A column that names a row, so that changed rows can be told. Repeatable.",
    ),
]


def diff(
    config: ConfigFile,
    a: Old,
    b: New = None,
    /,
    *,
    stage: Stage = None,
    split: Split = None,
    key: Key = (),
    overrides: Set = (),
    json: Json = False,
) -> None:
    """Compare two versions: code and settings, schema, and rows."""
    with results_only():
        settings = parse_overrides(overrides)
        found = logic.diff(config, a, b, stage=stage, split=split, key=key, overrides=settings)
    (print_json if json else _print)(found)


def _print(found: Difference) -> None:
    old, new, schema, rows = found.before, found.after, found.schema, found.rows
    versions = f"{old.version[:SHORT_ID]} → {new.version[:SHORT_ID]}"
    say(f"{new.stage} ({found.split}): {versions}", "bold")
    changes = [(stage, change) for stage, own in found.changes.items() for change in own]
    _section("Code, settings and files", changes)
    columns = [
        *((f"+ {name}", kind) for name, kind in schema.added.items()),
        *((f"- {name}", kind) for name, kind in schema.removed.items()),
        *((f"~ {name}", " → ".join(kinds)) for name, kinds in schema.changed.items()),
    ]
    _section("Schema", columns)
    counts = f"{rows.added:,} added, {rows.removed:,} removed, {rows.changed:,} changed"
    shared = ", in the columns that both have" if schema.added or schema.removed else ""
    _section("Rows", [(f"{old.rows:,} → {new.rows:,}", counts + shared)])
    _print_samples(found)
    if found.other_splits:
        say()
        say(f"These splits differ too, as --split shows: {', '.join(found.other_splits)}")
    for warning in found.warnings:
        say(warning, "yellow")


def _print_samples(found: Difference) -> None:
    rows, samples = found.rows, found.samples
    for verb, count, own in (
        ("added", rows.added, samples.added),
        ("removed", rows.removed, samples.removed),
    ):
        if own:
            say_heading(_title(verb, count, len(own)))
            say_rows(own)
    if samples.changed:
        say_heading(_title("changed", rows.changed, len(samples.changed)))
    for change in samples.changed:
        say("  " + ", ".join(f"{name} {literal(value)}" for name, value in change.key.items()))
        lines = [
            (name, f"{literal(value)} → {literal(change.after[name])}")
            for name, value in change.before.items()
        ]
        say_table(lines, "<<", indent=6)


def _title(verb: str, count: int, shown: int) -> str:
    return f"{f'The first {shown} of ' * (shown < count)}{counted(count, 'row')} {verb}"


def _section(title: str, lines: list[tuple[str, str]]) -> None:
    if lines:
        say_heading(title)
        say_table(lines, "<<", indent=2)
