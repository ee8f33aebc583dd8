"""What a run's artifacts say."""

import json
import re
from base64 import b64encode
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import islice
from typing import Any, Literal

from rich.filesize import decimal

from shardline.digests import digest_of
from shardline.engine import Outcome, Step
from shardline.formats.markdown import literal, name, table
from shardline.inspection.card import Card
from shardline.inspection.funnel import HEAD, funnel_lines
from shardline.orchestration.curves import draw_curves

SCHEMA_COLUMNS = 200
SAMPLE_COLUMNS = 20
FUNNEL = "### Funnel"


@dataclass(frozen=True)
class Artifact:
    """`description` is Markdown. A table's `data` is JSON, whose cells the UI shows as text."""

    type: Literal["progress", "table", "markdown"]
    description: str
    data: str | float


def artifact_key(*names: str) -> str:
    """A key that Prefect takes. Names that it cannot spell end in a hash, and so stay apart."""
    if all(re.fullmatch("[a-z0-9]+", part) for part in names):
        return "-".join(names)
    return "-".join([*re.findall("[a-z0-9]+", " ".join(names).lower()), digest_of(names)[:6]])


def progress_bar(step: Step, percent: int) -> Artifact:
    return Artifact("progress", f"{name(str(step))} {percent}%", float(percent))


def steps_table(
    steps: Sequence[Step], outcomes: Mapping[Step, Outcome], unfinished: Mapping[Step, str]
) -> Artifact:
    """A row for every step. `unfinished` has the status of those that began and gave no outcome."""
    rows = [
        {"stage": step.name, "split": step.split}
        | (
            _account(outcomes[step])
            if step in outcomes
            else {"status": unfinished.get(step, "not started")}
        )
        for step in steps
    ]
    statuses = [row["status"] for row in rows]
    counts = ", ".join(f"{statuses.count(status)} {status}" for status in dict.fromkeys(statuses))
    return Artifact("table", f"What ran and why: {counts}", json.dumps(rows))


def warnings_table(warnings: Sequence[str]) -> Artifact:
    rows = [{"warning": text} for text in warnings]
    return Artifact("table", f"Warnings: {len(rows)}", json.dumps(rows))


def scores(metrics: Mapping[str, float]) -> Artifact:
    rows = [{"metric": metric, "value": f"{value:.4g}"} for metric, value in metrics.items()]
    return Artifact("table", "The final model's scores", json.dumps(rows))


def dataset_card(card: Card, losing: Sequence[Card]) -> Artifact:
    """`losing` has the cards of the stages that dropped rows or set some aside on the way here."""
    sizes = [(kind, decimal(size)) for kind, size in card.bytes.items()]
    lost = sum(stage.rows_set_aside for stage in losing)
    facts = [
        ("rows", f"{card.rows:,}"),
        ("rows set aside", f"{lost:,}"),
        ("rows dropped", f"{sum(stage.rows_dropped for stage in losing):,}"),
        ("shards", f"{card.shards:,}"),
        *sizes,
        ("manifest", name(card.manifest)),
    ]
    schema = [map(name, column) for column in islice(card.schema.items(), SCHEMA_COLUMNS)]
    parts = [
        table(["split", name(card.split)], facts),
        FUNNEL,
        table(HEAD, map(_funnel_cells, funnel_lines(card.funnel, card.split))),
        "### Schema",
        table(["column", "type"], schema),
        *_more_columns(len(card.schema) - SCHEMA_COLUMNS),
        *_histograms(card),
        *_samples("First rows", card.samples),
    ]
    for stage in losing:
        title = f"Dropped by {name(stage.stage)}: {stage.rows_dropped:,}"
        parts += _samples(title, stage.samples_dropped)
        title = f"Set aside by {name(stage.stage)}: {stage.rows_set_aside:,}"
        parts += _samples(title, stage.samples_set_aside)
    description = f"Dataset {name(card.split)}: {card.rows:,} rows, {lost:,} set aside"
    return Artifact("markdown", description, "\n\n".join(parts))


def is_card_of(manifest_uri: str, data: object) -> bool:
    """Whether an earlier artifact is the card of this version. Older cards have no funnel."""
    return isinstance(data, str) and f"| manifest | {name(manifest_uri)} |\n\n{FUNNEL}" in data


def training_curves(history: Sequence[Mapping[str, float]]) -> Artifact:
    """The picture is inside the Markdown. An image artifact would print its whole address too."""
    picture = b64encode(draw_curves(history).encode()).decode()
    metrics = list(dict.fromkeys(metric for epoch in history for metric in epoch))
    rows = (
        [str(number), *(f"{epoch[metric]:.4g}" if metric in epoch else "" for metric in metrics)]
        for number, epoch in enumerate(history, 1)
    )
    numbers = table(["epoch", *map(name, metrics)], rows)
    data = f"![Training curves](data:image/svg+xml;base64,{picture})\n\n{numbers}"
    return Artifact("markdown", "Training curves", data)


def input_waiting(workers: Sequence[Mapping[str, Any]]) -> Artifact:
    rows = [
        {
            "worker": worker["rank"],
            "device": worker["device"],
            "epoch": epoch["epoch"],
            "rows a second": f"{epoch['rows_per_second']:,.0f}",
            "waiting for input": f"{epoch['input_wait']:.1%}",
        }
        for worker in workers
        for epoch in worker["epochs"]
    ]
    worst = max(epoch["input_wait"] for worker in workers for epoch in worker["epochs"])
    return Artifact(
        "table", f"Waiting for input: at most {worst:.1%} of an epoch", json.dumps(rows)
    )


def _account(outcome: Outcome) -> dict[str, str]:
    draft = outcome.draft
    return {
        "status": outcome.status,
        "shards run": f"{draft.shards_run} of {draft.shards_run + draft.shards_reused}",
        "rows dropped": f"{draft.rows_dropped:,}",
        "counted": ", ".join(f"{number:,} {name}" for name, number in draft.counts.items()),
        "seconds": f"{outcome.seconds:.1f}",
        "why": "; ".join(outcome.reasons),
    }


def _funnel_cells(cells: Sequence[str]) -> list[str]:
    stage, source, *numbers, why = cells
    return [stage and name(stage), source and name(source), *numbers, why and name(why)]


def _histograms(card: Card) -> Iterator[str]:
    lines = []
    for column, histogram in card.histograms.columns.items():
        title = name(column) + (", by length" if histogram.by == "length" else "")
        for place, (label, rows, bar) in enumerate(histogram.lines(literal)):
            lines.append(["" if place else title, label, f"{rows:,}", bar])
    if lines:
        yield f"### Histograms{card.coverage}"
        yield table(["column", "values", "rows", ""], lines)


def _samples(title: str, rows: Sequence[Mapping[str, Any]]) -> Iterator[str]:
    columns = list(dict.fromkeys(column for row in rows for column in row))
    if shown := columns[:SAMPLE_COLUMNS]:
        yield f"### {title}"
        yield table(list(map(name, shown)), ([literal(row.get(c)) for c in shown] for row in rows))
        yield from _more_columns(len(columns) - SAMPLE_COLUMNS)


def _more_columns(count: int) -> list[str]:
    return [f"And {count:,} more columns, which `shardline show` lists."] if count > 0 else []
