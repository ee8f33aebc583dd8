"""Warnings: what is allowed, but is more likely a mistake than meant.

Code at any depth calls `warn`, or `count` for a figure. What a job says is stored with its result,
and so is shown again whenever that result is reused.
"""

from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar

_collected: ContextVar[list[str] | None] = ContextVar("warnings", default=None)
_counted: ContextVar[Counter[str] | None] = ContextVar("counts", default=None)


def warn(text: str) -> None:
    """Add to the warnings of the stage at hand: what was seen, where, and what to do.

    A job's warning outlives its run, so it holds no absolute path and no secret.
    """
    texts = _collected.get()
    if texts is not None and text not in texts:
        texts.append(text)


@contextmanager
def collecting() -> Iterator[list[str]]:
    """The warnings of this thread inside the block, each once."""
    texts: list[str] = []
    token = _collected.set(texts)
    try:
        yield texts
    finally:
        _collected.reset(token)


def count(name: str, number: int) -> None:
    """Add to a figure in the report of the stage at hand, such as "tokens dropped"."""
    if (counts := _counted.get()) is not None and number:
        counts[name] += int(number)


@contextmanager
def counting() -> Iterator[Counter[str]]:
    token = _counted.set(counts := Counter[str]())
    try:
        yield counts
    finally:
        _counted.reset(token)
