"""The README's picture: a column of bars for each side, and a row for each change."""

import io
from collections.abc import Mapping
from pathlib import Path

from matplotlib.figure import Figure as Canvas
from matplotlib.layout_engine import ConstrainedLayoutEngine
from PIL import Image

from benchmarks.report import AHEAD

PEER, TRACK = "#6f7580", "#eceef1"
COLORS = 64


def draw(counts: Mapping[tuple[str, str], Mapping[str, int]], title: str, path: Path) -> None:
    """`counts` has the rows that each change costs, by a tool and the way in which it is used."""
    most = max(max(own.values()) for own in counts.values())
    canvas = Canvas(figsize=(10.5, 4.4), layout=ConstrainedLayoutEngine(h_pad=0.1, w_pad=0.07))
    canvas.suptitle(title, size=13, weight="bold")
    columns = canvas.subplots(ncols=len(counts), sharex=True, sharey=True)
    for axes, ((tool, way), own) in zip(columns, counts.items(), strict=True):
        color = AHEAD if tool == "Shardline" else PEER
        axes.barh(list(own), most, color=TRACK)
        axes.barh(list(own), list(own.values()), color=color)
        for place, count in enumerate(own.values()):
            is_inside = count > most * 0.4
            x = count + most * (-0.03 if is_inside else 0.03)
            style = {"ha": "right", "color": "white"} if is_inside else {}
            axes.text(x, place, f"{count:,}", va="center_baseline", weight="bold", **style)
        axes.set_title(tool, size=12, weight="bold", color=color, pad=18)
        axes.text(0.5, 1.01, way.replace("`", ""), ha="center", transform=axes.transAxes)
        axes.set(xlim=(0, most), ylim=(len(own) - 0.5, -0.7), xticks=[], frame_on=False)
        axes.tick_params(left=False, labelsize=11)
    canvas.savefig(drawn := io.BytesIO(), dpi=150)
    Image.open(drawn).convert("RGB").quantize(COLORS).save(path, optimize=True)
