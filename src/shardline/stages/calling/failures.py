"""Finding the rows that a function fails on."""

from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import partial
from typing import TypeVar

from shardline.cluster.failures.watch import FatalCallError
from shardline.errors import DataError, StageError
from shardline.tables.reading import RowNumbers
from shardline.usercode.code import retrying

ERROR_COLUMN = "_error"

T = TypeVar("T")
Some = TypeVar("Some", range, RowNumbers)


def isolating(
    apply: Callable[[Some], T], rows: Some, retries: int, isolates: bool
) -> Iterator[tuple[Some, T | Exception]]:
    """The result for some rows. If it `isolates`, a failing batch is halved down to its rows."""
    try:
        yield rows, retrying(partial(apply, rows), retries)
    except (StageError, DataError) as error:
        if not isolates or not _is_about_rows(error):
            raise
        if len(rows) == 1:
            yield rows, error
        else:
            if isinstance(error.__cause__, FatalCallError) and not error.__cause__.is_traced:
                _try_each(apply, rows)
            yield from isolating(apply, rows[: len(rows) // 2], retries, isolates)
            yield from isolating(apply, rows[len(rows) // 2 :], retries, isolates)


def over_budget(budget: int) -> str:
    return f"more than {budget} rows failed. Mend them or raise `max_bad_rows`."


def why(error: Exception) -> str:
    """Why a row failed, with no path in it: the same on every machine."""
    cause = error.__cause__
    return f"{type(cause).__name__}: {cause}" if cause else str(error).partition(": ")[2]


def _try_each(apply: Callable[[Some], object], rows: Some) -> None:
    """Finds a fatal row at the cost of one worker, where halving would lose one at each step."""
    for place in range(len(rows)):
        with suppress(StageError, DataError):
            apply(rows[place : place + 1])


def _is_about_rows(error: Exception) -> bool:
    """Whether other rows could fare better. They cannot after a refusal, or without memory."""
    cause = error.__cause__
    return isinstance(error, DataError) or (
        cause is not None and not isinstance(cause, MemoryError)
    )
