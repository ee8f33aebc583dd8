"""Training curves as an SVG picture: a panel for each metric, with its validation beside it."""

import math
from collections.abc import Iterator, Mapping, Sequence
from html import escape

VALIDATION = "validation_"
WIDTH, HEIGHT, PANELS_ACROSS = 340, 230, 2
LEFT, RIGHT, TOP, BOTTOM = 58, 322, 40, 190
MOST_DOTS = 30
_COLOURS = {"train": "#2563eb", "validation": "#ea580c"}

Curve = list[tuple[int, float]]


def draw_curves(history: Sequence[Mapping[str, float]]) -> str:
    """`history` has each epoch's metrics. Values that are not finite are left out."""
    panels: dict[str, dict[str, Curve]] = {}
    for epoch, metrics in enumerate(history, 1):
        for name, value in metrics.items():
            curves = panels.setdefault(name.removeprefix(VALIDATION), {})
            if math.isfinite(value):
                split = "validation" if name.startswith(VALIDATION) else "train"
                curves.setdefault(split, []).append((epoch, value))
    drawn = (
        f'<g transform="translate({i % PANELS_ACROSS * WIDTH} {i // PANELS_ACROSS * HEIGHT})">'
        f"{''.join(_panel(metric, curves, len(history)))}</g>"
        for i, (metric, curves) in enumerate(panels.items())
    )
    width = WIDTH * min(len(panels), PANELS_ACROSS)
    height = HEIGHT * math.ceil(len(panels) / PANELS_ACROSS)
    return (
        f'<svg xmlns="http://www.w3.org/2000/svg" width="{width}" height="{height}" '
        f'viewBox="0 0 {width} {height}" font-family="sans-serif" font-size="11" fill="#374151">'
        f'<rect width="100%" height="100%" rx="8" fill="white"/>{"".join(drawn)}</svg>'
    )


def _panel(metric: str, curves: Mapping[str, Curve], epochs: int) -> Iterator[str]:
    values = [value for curve in curves.values() for _, value in curve]
    low, high = min(values, default=0), max(values, default=0)

    def x(epoch: int) -> float:
        return _between(LEFT, RIGHT, epoch - 1, epochs - 1)

    def y(value: float) -> float:
        return _between(BOTTOM, TOP, value - low, high - low)

    title = escape("".join(filter(str.isprintable, metric)))
    yield f'<text x="{LEFT}" y="20" font-size="13" font-weight="bold">{title}</text>'
    for value in sorted({low, (low + high) / 2, high}):
        yield f'<path d="M{LEFT} {y(value)}H{RIGHT}" stroke="#e5e7eb"/>'
        yield f'<text x="{LEFT - 8}" y="{y(value) + 4}" text-anchor="end">{value:.3g}</text>'
    for epoch in sorted({1, (1 + epochs) // 2, epochs}):
        yield f'<text x="{x(epoch)}" y="{BOTTOM + 16}" text-anchor="middle">{epoch}</text>'
    yield f'<text x="{RIGHT}" y="{BOTTOM + 32}" text-anchor="end">epoch</text>'
    for place, (split, curve) in enumerate(curves.items()):
        colour = _COLOURS[split]
        points = " ".join(f"{x(epoch)},{y(value)}" for epoch, value in curve)
        yield f'<text x="{LEFT + 70 * place}" y="{BOTTOM + 32}" fill="{colour}">● {split}</text>'
        yield f'<polyline points="{points}" fill="none" stroke="{colour}" stroke-width="2"/>'
        for epoch, value in curve if len(curve) <= MOST_DOTS else ():
            yield f'<circle cx="{x(epoch)}" cy="{y(value)}" r="3" fill="{colour}"/>'


def _between(start: float, end: float, part: float, whole: float) -> float:
    return round(start + (end - start) * (part / whole if whole else 0.5), 1)
