from dataclasses import asdict
from typing import Annotated

from cyclopts import Parameter
from rich.filesize import decimal

from shardline.cli.options import Json, Set, Split, Stage
from shardline.cli.terminal import results_only
from shardline.cli.text import literal, print_json, say, say_heading, say_rows, say_table
from shardline.config import parse_overrides
from shardline.formats.display.samples import counted
from shardline.inspection import show as logic
from shardline.inspection.card import Ancestor, Card
from shardline.inspection.funnel import HEAD, funnel_lines

FILES_NAMED = 10

Target = Annotated[str, Parameter(help="The pipeline's YAML file, or a manifest's URI.")]


def show(
    config: Target,
    /,
    *,
    stage: Stage = None,
    split: Split = None,
    overrides: Set = (),
    json: Json = False,
) -> None:
    """Describe a built stage: schema, sizes, sample rows, histograms, funnel and lineage."""
    with results_only():
        shown = logic.show(config, parse_overrides(overrides), stage, split)
    card = shown.card
    if json:
        print_json(asdict(card) | {"stale": shown.stale})
        return
    say(f"{card.pipeline}: {card.stage} ({card.split})", "bold")
    if shown.stale:
        say(f"This is the last built version, and it is stale: {'; '.join(shown.stale)}", "yellow")
    say(_sizes(card))
    say(card.manifest)
    _print_content(card)
    _print_histograms(card)
    if card.funnel:
        say_heading("Funnel")
        say_table([HEAD, *funnel_lines(card.funnel, card.split)], "<<>>>><", indent=2)
    say_heading("Lineage")
    for ancestor in card.lineage:
        _print_ancestor(ancestor)


def _sizes(card: Card) -> str:
    shards = f" in {counted(card.shards, 'shard')}" if card.schema else " fitted on"
    rows = [counted(card.rows, "row") + shards] if card.schema or card.rows else []
    return ", ".join(rows + [f"{kind} {decimal(size)}" for kind, size in card.bytes.items()])


def _print_content(card: Card) -> None:
    if card.schema:
        say_heading("Schema")
        width = max(map(len, card.schema))
        for name, kind in card.schema.items():
            say(f"  {name:{width}}  {kind}")
    if card.samples:
        say_heading("First rows")
        say_rows(card.samples)
    if card.rows_set_aside:
        say_heading(f"{counted(card.rows_set_aside, 'row')} set aside")
        say_rows(card.samples_set_aside)
    if card.rows_dropped:
        say_heading(f"{counted(card.rows_dropped, 'row')} dropped")
        say_rows(card.samples_dropped)
    for title, value in (("Value", card.value), ("Metrics", card.metrics or None)):
        if value is not None:
            say_heading(title)
            say(f"  {literal(value)}")


def _print_histograms(card: Card) -> None:
    if card.histograms.columns:
        say_heading(f"Histograms{card.coverage}")
    for name, histogram in card.histograms.columns.items():
        say(f"  {name}, by length" if histogram.by == "length" else f"  {name}")
        lines = [(label, f"{rows:,}", bar) for label, rows, bar in histogram.lines(literal)]
        say_table(lines, "<><", indent=4)


def _print_ancestor(ancestor: Ancestor) -> None:
    settings = dict(ancestor.settings)
    code = settings.pop("code", "")
    arguments = (
        f"{name.removeprefix('args.')}={literal(value)}"
        for name, value in settings.items()
        if name.startswith("args.")
    )
    call = f"  {code}({', '.join(arguments)})" if code else ""
    rows = f"  {counted(ancestor.rows, 'row')}" if ancestor.rows else ""
    rows += f", {ancestor.rows_dropped:,} dropped" if ancestor.rows_dropped else ""
    say(f"  {ancestor.id[:8]}  {ancestor.stage} ({ancestor.split}){rows}{call}")
    for name in list(ancestor.files)[:FILES_NAMED]:
        say(f"{'':12}{name}")
    if (more := len(ancestor.files) - FILES_NAMED) > 0:
        say(f"{'':12}and {more:,} more, which --json lists")
