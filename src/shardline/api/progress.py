"""Progress in a notebook: plain HTML that is updated in place, so it needs no widgets."""

import sys
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from html import escape
from typing import Any

from shardline.engine import Progress, Step, watching

REDRAW_SECONDS = 0.25


@contextmanager
def notebook_progress() -> Iterator[None]:
    """Inside, a kernel shows a bar for each step that has work to do. Elsewhere nothing shows."""
    ipython = sys.modules.get("IPython")
    if not (ipython and hasattr(ipython.get_ipython(), "kernel")):
        yield
        return
    bars = Bars(ipython.display.DisplayHandle())
    try:
        with watching(bars.advance):
            yield
    finally:
        bars.draw()


class Bars:
    def __init__(self, handle: Any) -> None:
        self._handle = handle
        self._lock = threading.RLock()
        self._latest: dict[Step, Progress] = {}
        self._longest: dict[Step, Progress] = {}
        self._notes: dict[Step, str] = {}
        self._drawn_at: float | None = None

    def advance(self, progress: Progress) -> None:
        with self._lock:
            is_news = progress.step not in self._latest or bool(progress.note)
            if progress.note:
                self._notes[progress.step] = progress.note
            self._latest[progress.step] = self._settled(progress)
            if is_news or time.monotonic() - (self._drawn_at or 0) > REDRAW_SECONDS:
                self.draw()

    def draw(self) -> None:
        with self._lock:
            if self._latest:
                send = self._handle.display if self._drawn_at is None else self._handle.update
                send(self)
                self._drawn_at = time.monotonic()

    def _settled(self, progress: Progress) -> Progress:
        """A step may make several passes. Once one has ended, the longest stands for the step."""
        if progress.done < progress.total:
            return progress
        longest = max(self._longest.get(progress.step, progress), progress, key=lambda p: p.total)
        self._longest[progress.step] = longest
        return longest

    def _lines(self) -> Iterator[tuple[Progress, str]]:
        for step, progress in self._latest.items():
            yield progress, f"{progress.done:,}/{progress.total:,} {self._notes.get(step, '')}"

    def __repr__(self) -> str:
        return "\n".join(f"{progress.step} {text}".rstrip() for progress, text in self._lines())

    def _repr_html_(self) -> str:
        rows = (
            f"<tr><td>{escape(str(progress.step))}</td>"
            f'<td><progress value="{progress.done}" max="{progress.total}"></progress></td>'
            f'<td style="text-align: left">{escape(text)}</td></tr>'
            for progress, text in self._lines()
        )
        # The classes keep a notebook from typesetting what lies between two dollar signs.
        return f'<table class="tex2jax_ignore mathjax_ignore">{"".join(rows)}</table>'
