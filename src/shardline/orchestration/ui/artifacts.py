"""What a run's artifacts say."""

import json
import re
from base64 import b64encode
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Literal

from shardline.digests import digest_of
from shardline.engine import Outcome, Step
from shardline.formats.display.markdown import name, table
from shardline.orchestration.ui.curves import draw_curves


@dataclass(frozen=True)
class Artifact:
    """`description` is Markdown. A table's `data` is JSON, whose cells the UI shows as text."""

    type: Literal["progress", "table", "markdown"]
    description: str
    data: str | float
    comes_first: bool = False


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
    return Artifact("markdown", "Training curves", data, comes_first=True)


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
