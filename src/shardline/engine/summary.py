"""The closing table of a run or a plan."""

from collections import Counter

from rich import box
from rich.console import Console
from rich.table import Column, Table
from rich.text import Text

from shardline.engine.report import EvaluationReport, Report, StageReport, TrainReport
from shardline.formats.display.samples import counted, visible

_STYLES = {"ran": "green", "cached": "dim", "stale": "yellow"}
PIPED_WIDTH = 200

Part = StageReport | TrainReport | EvaluationReport


def print_summary(report: Report, console: Console) -> None:
    """`console` must have no markup, so that users' text is printed as it is."""
    if not console.is_terminal:
        console.width = PIPED_WIDTH
    console.print(_table(report))
    for line in _closing_lines(report):
        console.print(line, soft_wrap=True)
    for text in report.warnings:
        console.print(visible(f"Warning from {text}"), style="yellow", soft_wrap=True)


def summary_text(report: Report) -> str:
    console = Console(markup=False, emoji=False, force_terminal=False, force_jupyter=False)
    with console.capture() as printed:
        print_summary(report, console)
    return "\n".join(line.rstrip() for line in printed.get().splitlines()).strip("\n")


def _table(report: Report) -> Table:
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
    return table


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
