"""What a Ray worker was doing when it died, from a file on its node that outlives it.

The worker notes each call at the file's start. Python's `faulthandler` adds the stack after that,
on a fatal signal or when a call is overdue, and then ends the process. It needs no GIL for either.
"""

import faulthandler
import os
import pickle
import re
import signal
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cache
from itertools import takewhile
from pathlib import Path

from shardline.cluster.failures.watch import Call, Fatal, warm_up, watching
from shardline.cluster.job import Unit
from shardline.cluster.private_ray import session_folder
from shardline.store import Record

NOTE_BYTES = 1 << 16
FRAMES = 6
_STDERR = 2
_SIGNALS = signal.SIGSEGV, signal.SIGABRT, signal.SIGBUS, signal.SIGFPE, signal.SIGILL
_OWN_FRAME = re.compile(r'  File ".*/shardline/(cluster|stages|usercode)/')


@dataclass(frozen=True)
class LastWords:
    """The `place` among its task's units at which a worker died, its call, and Python's `dump`."""

    place: int
    call: Call | None
    dump: str

    @property
    def is_overdue(self) -> bool:
        return self.dump.startswith("Timeout")

    @property
    def cause(self) -> str:
        fatal = re.match(r"Fatal Python error: (.*)", self.dump)
        return fatal[1] if fatal else "it exited or was killed"

    @property
    def frames(self) -> list[str]:
        """The innermost of the user's own, in a traceback's order."""
        for thread in self.dump.split("\n\n"):
            frames = [line for line in thread.splitlines() if line.startswith("  File ")]
            if any(map(_OWN_FRAME.match, frames)):
                users = [*takewhile(lambda frame: not _OWN_FRAME.match(frame), frames)]
                return users[:FRAMES][::-1]
        return []


@dataclass(frozen=True)
class Flight:
    """One try of a task, with what is known to be `fatal` by its units' keys."""

    name: str
    timeout: float | None
    fatal: Mapping[str, Fatal]

    def record(self, do: Callable[[Unit], Record], units: Sequence[Unit]) -> list[Record]:
        """On a worker: do each unit."""
        if self.timeout:
            warm_up()
        records = []
        with _recording(_path(self.name)) as file:
            for place, unit in enumerate(units):
                recorder = _Recorder(file, place, self.timeout, self.fatal.get(unit.key, Fatal()))
                recorder.note(None)
                with watching(recorder):
                    records.append(do(unit))
        return records


def recover(name: str) -> LastWords | None:
    """Take what a flight has left on this node."""
    path = _path(name)
    try:
        left = path.read_bytes()
        path.unlink()
    except FileNotFoundError:
        return None
    if not left:
        return None
    place, call = pickle.loads(left)
    return LastWords(place, call, left[NOTE_BYTES:].decode(errors="replace"))


@dataclass(frozen=True)
class _Recorder:
    file: int
    place: int
    timeout: float | None
    fatal: Fatal

    def note(self, call: Call | None) -> None:
        os.pwrite(self.file, pickle.dumps((self.place, call)), 0)

    @contextmanager
    def over(self, call: Call) -> Iterator[None]:
        if call.rows:
            self.fatal.refuse(call.rows)
        self.note(call)
        if self.timeout:
            faulthandler.dump_traceback_later(self.timeout, file=self.file, exit=True)
        try:
            yield
        finally:
            if self.timeout:
                faulthandler.cancel_dump_traceback_later()
            self.note(None)


@contextmanager
def _recording(path: Path) -> Iterator[int]:
    _take_signals_from_ray()
    with path.open("wb", buffering=0) as file:
        file.seek(NOTE_BYTES)
        faulthandler.enable(file)
        try:
            yield file.fileno()
        finally:
            faulthandler.enable(_STDERR)
            path.unlink(missing_ok=True)


@cache
def _take_signals_from_ray() -> None:
    """Its handlers would send pages of C frames to the user's terminal."""
    faulthandler.disable()
    for fatal in _SIGNALS:
        signal.signal(fatal, signal.SIG_DFL)


def _path(name: str) -> Path:
    return session_folder() / f"shardline-{name}"
