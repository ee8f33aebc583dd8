"""The results of a run, as Markdown tables and as a plot of the ratios."""

import os
import platform
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path

import psutil
from matplotlib.figure import Figure as Canvas

from benchmarks.results import Comparison, Figure, Result

Results = Mapping[str, Sequence[Result]]
OUTPUT = Path(".bench")
AHEAD, BEHIND = "#2a78b5", "#d9822b"


def markdown(results: Results) -> str:
    cores, memory = len(os.sched_getaffinity(0)), psutil.virtual_memory().total / 2**30
    parts = [
        f"{cores} cores ({platform.machine()}), {memory:.0f} GiB, {platform.system()}, "
        f"Python {platform.python_version()}."
    ]
    for name, own in results.items():
        parts.append(f"## `make bench ONLY={name}`")
        if compared := [_compared(each) for each in own if isinstance(each, Comparison)]:
            parts.append(_table(["work", "peer", "ours", "theirs", "ratio", "target"], compared))
        if alone := [_alone(each) for each in own if isinstance(each, Figure)]:
            parts.append(_table(["work", "measured", "target"], alone))
    return "\n\n".join(parts) + "\n"


def draw(results: Results, path: Path) -> None:
    """A bar for each comparison that has a target, from 1× to its ratio, with a tick there."""
    everything = (each for own in results.values() for each in own)
    rows = [each for each in everything if isinstance(each, Comparison) and each.target]
    if not rows:
        return
    canvas = Canvas(figsize=(11, 1 + 0.24 * len(rows)), layout="constrained")
    axes = canvas.subplots()
    for place, row in enumerate(rows):
        axes.barh(place, row.ratio - 1, left=1, color=BEHIND if row.missed else AHEAD)
        end = max(row.ratio, row.target, 1)
        axes.text(end * 1.08, place, f"{_number(row.ratio)}×", va="center", size=8)
        axes.vlines(row.target, place - 0.45, place + 0.45, color="black")
    axes.set_yticks(range(len(rows)), [f"{row.work} / {row.peer}" for row in rows], size=8)
    axes.set(xscale="log", ylim=(len(rows), -1))
    axes.set_xlabel("times as fast as the peer (tick: target; orange: missed)")
    axes.xaxis.set_major_formatter("{x:g}×")
    axes.axvline(1, color="grey", linewidth=0.8)
    axes.spines[["top", "right"]].set_visible(False)
    canvas.savefig(path, dpi=100)


def _compared(row: Comparison) -> list[str]:
    sides = [
        f"{_number(row.rows / seconds)} rows/s" if row.rows else f"{_number(seconds)} s"
        for seconds in (row.ours, row.theirs)
    ]
    target = _target(f"{row.target:g}×", row) if row.target else ""
    return [row.work, row.peer, *sides, f"{_number(row.ratio)}×", target]


def _alone(row: Figure) -> list[str]:
    target = _target(f"{row.limit:g} {row.unit}", row) if row.limit else ""
    return [row.work, f"{_number(row.value)} {row.unit}", target]


def _target(text: str, row: Result) -> str:
    return f"{text}, **missed**" if row.missed else text


def _number(value: float) -> str:
    """A count in full, and anything else to three significant digits."""
    return f"{value:,}" if isinstance(value, int) else f"{float(f'{value:.3g}'):,.12g}"


def _table(header: list[str], rows: Iterable[list[str]]) -> str:
    lines = [header, ["---"] * len(header), *rows]
    return "\n".join(f"| {' | '.join(cells)} |" for cells in lines)
