"""Warnings: what is allowed, but is more likely a mistake than meant.

Code at any depth calls `warn`. What a job warns of is stored with its result, so the warning is
shown again whenever that result is reused.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar

_collected: ContextVar[list[str] | None] = ContextVar("warnings", default=None)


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
