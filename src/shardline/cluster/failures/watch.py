"""Watches the calls that a job makes: each has a time limit, and is not made if known to be fatal.

What ends a call that is overdue depends on where it runs. See `flight_recorder` and `alarm`.
"""

from collections.abc import Iterator, Mapping
from contextlib import AbstractContextManager, contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field
from typing import Protocol

import pyarrow as pa


class FatalCallError(Exception):
    """Stands in for a call that has ended a worker before. It `is_traced` to one of its rows."""

    def __init__(self, reason: str, *, is_traced: bool = True) -> None:
        super().__init__(reason)
        self.is_traced = is_traced


@dataclass(frozen=True)
class Call:
    """What a job is `doing`, in a message's words. It has `rows` if those may be set aside."""

    doing: str
    rows: range | None = None


@dataclass(frozen=True)
class Fatal:
    """The batches of one unit that have ended a worker, each with the reason."""

    reasons: Mapping[range, str] = field(default_factory=dict)

    def covers(self, rows: range) -> bool:
        return any(rows[0] in batch and rows[-1] in batch for batch in self.reasons)

    def refuse(self, rows: range) -> None:
        for batch, reason in self.reasons.items():
            if len(batch) == 1 and batch[0] in rows:
                raise FatalCallError(reason)
        if rows in self.reasons:
            raise FatalCallError(self.reasons[rows], is_traced=False)


class Watch(Protocol):
    def over(self, call: Call, /) -> AbstractContextManager[None]: ...


_watch: ContextVar[Watch | None] = ContextVar("watch", default=None)


@contextmanager
def watching(watch: Watch | None) -> Iterator[None]:
    token = _watch.set(watch)
    try:
        yield
    finally:
        _watch.reset(token)


@contextmanager
def watched(doing: str, rows: range | None = None) -> Iterator[None]:
    """One call, for the watch at hand if there is one. A call inside it is a part of it."""
    if (watch := _watch.get()) is None:
        yield
    else:
        with watching(None), watch.over(Call(doing, rows)):
            yield


def warm_up() -> None:
    """Arrow imports pandas for its first array, which must not count against a call's time."""
    pa.array([0])


def overdue(seconds: float | None) -> str:
    return f"the call did not return within the stage's `timeout` of {seconds:g} s"
