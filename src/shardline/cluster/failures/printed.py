"""The last lines that code printed or logged, which travel with its error to the run's log."""

import logging
import re
import sys
from collections import deque
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, redirect_stderr, redirect_stdout, suppress
from copy import copy
from typing import Any, TextIO

from shardline.secrets import masked

LINES = 50
WIDTH = 500
_KEPT_WIDTH = 8192  # a line is cut to WIDTH only once it is masked, or half a secret could show
_CONTROLS = re.compile(r"\x1b\[[0-9;?]*[A-Za-z]|[\x00-\x08\x0b-\x1f\x7f]")


class _Tail:
    def __init__(self) -> None:
        self._lines: deque[str] = deque(maxlen=LINES)
        self._open = ""
        self._count = 0

    def write(self, text: str) -> None:
        """Of a line that is drawn again and again, as a progress bar is, the last state stays."""
        *ended, self._open = (
            line[line.rfind("\r", 0, -1) + 1 :][:_KEPT_WIDTH]
            for line in (self._open + text).split("\n")
        )
        self._lines += ended
        self._count += len(ended)

    def lines(self) -> list[str]:
        if self._open:
            self.write("\n")
        left_out = self._count - len(self._lines)
        return [f"… {left_out:,} earlier lines"] * bool(left_out) + list(self._lines)


class _Tee:
    """A stream that also writes to a tail."""

    def __init__(self, stream: TextIO, tail: _Tail) -> None:
        self._stream, self._tail = stream, tail

    def write(self, text: str) -> int:
        written = self._stream.write(text)
        if sys._getframe(1).f_globals.get("__name__") != "logging":  # the tail has that record
            self._tail.write(text)
        return written

    def writelines(self, lines: Iterable[str]) -> None:
        for line in lines:
            self.write(line)

    def close(self) -> None:
        """Leaves the real stream open. absl closes the stream that it found on import."""

    def __getattr__(self, name: str) -> Any:
        return getattr(self._stream, name)


@contextmanager
def keeping_printed() -> Iterator[None]:
    """An error that leaves the block carries what was printed inside. All is still printed."""
    tail = _Tail()
    out: Any = _Tee(sys.stdout, tail)
    err: Any = _Tee(sys.stderr, tail)
    try:
        with redirect_stdout(out), redirect_stderr(err), _logging_to(tail):
            yield
    except Exception as error:
        vars(error)["printed"] = [masked(line) for line in tail.lines()]
        raise


def printed_before(error: BaseException | None, secrets: Iterable[str] = ()) -> str:
    """What was kept with an error, or with one that it was raised in place of."""
    while error and "printed" not in vars(error):
        error = error.__context__
    text = masked("\n".join(vars(error)["printed"]), secrets) if error else ""
    lines = _CONTROLS.sub("", text).encode(errors="backslashreplace").decode().split("\n")
    return "\n".join(line[:WIDTH] + "…" * (len(line) > WIDTH) for line in lines).strip("\n")


@contextmanager
def _logging_to(tail: _Tail) -> Iterator[None]:
    """A handler would miss loggers that do not propagate, and make `basicConfig` do nothing."""
    make = logging.getLogRecordFactory()
    formatter = logging.Formatter("%(levelname)s %(name)s: %(message)s")

    def make_and_keep(*args: Any, **kwargs: Any) -> logging.LogRecord:
        record = make(*args, **kwargs)
        with suppress(Exception):  # `logging` reports a bad format itself, and does not raise
            if not record.name.startswith("prefect."):
                tail.write(formatter.format(copy(record)) + "\n")
        return record

    logging.setLogRecordFactory(make_and_keep)
    try:
        yield
    finally:
        logging.setLogRecordFactory(make)
