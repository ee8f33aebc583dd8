"""The closing table of a run or a plan."""

from collections import Counter

from rich import box
from rich.table import Column, Table
from rich.text import Text

from shardline.cli.terminal import results
from shardline.cli.text import counted, print_json, say
from shardline.engine import Report
from shardline.engine.report import EvaluationReport, StageReport, TrainReport

_STYLES = {"ran": "green", "cached": "dim", "stale": "yellow"}
PIPED_WIDTH = 200

Part = StageReport | TrainReport | EvaluationReport


def print_report(report: Report, as_json: bool) -> None:
    if as_json:
        print_json(report.to_json())
        return
    numbers = (Column(name, justify="right", no_wrap=True) for name in ("shards", "rows", "time"))
    names = (Column(name, no_wrap=True) for name in ("stage", "split", "status"))
    table = Table(*names, *numbers, Column("why", overflow="fold"), box=box.SIMPLE_HEAD)
    for stage in report.stages:
        shards = f"{stage.shards_run}/{stage.shards_run + stage.shards_reused}"
        rows = "" if stage.rows is None else f"{stage.rows:,}"
        table.add_row(stage.name, stage.split, _status(stage), shards, rows, *_time_and_why(stage))
    if train := report.train:
        table.add_row("train", "", _status(train), "", "", *_time_and_why(train))
        for each in train.evaluations:
            table.add_row("evaluation", each.split, _status(each), "", "", *_time_and_why(each))
    if not results.is_terminal:
        results.width = PIPED_WIDTH
    results.print(table)
    for line in _closing_lines(report):
        results.print(line, soft_wrap=True)
    for text in report.warnings:
        say(f"Warning from {text}", "yellow")


def _status(part: Part) -> Text:
    return Text(part.status, _STYLES[part.status])


def _time_and_why(part: Part) -> tuple[str, Text]:
    return f"{part.seconds:.1f} s" if part.status == "ran" else "", Text("\n".join(part.reasons))


def _closing_lines(report: Report) -> list[str]:
    lines = [
        f"Set aside by {stage.name} ({stage.split}): {counted(stage.rows_set_aside, 'row')}"
        for stage in report.stages
        if stage.rows_set_aside
    ]
    lines += [
        f"Dropped by {stage.name} ({stage.split}): {counted(stage.rows_dropped, 'row')}"
        for stage in report.stages
        if stage.rows_dropped
    ]
    lines += [
        f"Counted by {stage.name} ({stage.split}): "
        + ", ".join(f"{number:,} {name}" for name, number in stage.counts.items())
        for stage in report.stages
        if stage.counts
    ]
    if (train := report.train) and train.model:
        devices = Counter(worker["device"] for worker in train.workers)
        lines += [
            f"Trained on: {', '.join(f'{count} × {name}' for name, count in devices.items())}",
            f"Metrics: {', '.join(f'{name} {value:.4g}' for name, value in train.metrics.items())}",
            f"Model: {train.model}",
        ]
    return lines
