"""Ends an overdue call in this process, as far as Python can without ending the process.

On the main thread a signal does it, which also breaks a sleep, a read or a regular expression. Any
other thread takes an exception only between two lines of Python, and is left behind if it is stuck.
"""

import ctypes
import signal
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import copy_context
from queue import Empty, SimpleQueue
from typing import TypeVar

from shardline.cluster.connection import POLL_SECONDS
from shardline.cluster.failures.watch import Call, overdue, warm_up
from shardline.errors import StageError, StoppedError

GRACE_SECONDS = 2

T = TypeVar("T")


class _Overdue(BaseException):
    """It passes the `except Exception` of code that would try again for ever."""


class Alarm:
    """The watch of an inline job. Between two calls, it also sees whether the run was stopped."""

    def __init__(self, timeout: float | None, check_running: Callable[[], None]) -> None:
        self._timeout, self._check_running = timeout, check_running
        self._due: tuple[Call, float] | None = None
        self._lock = threading.Lock()
        self._is_left = False

    @contextmanager
    def over(self, call: Call) -> Iterator[None]:
        self._check_running()
        if self._timeout is None:
            yield
            return
        warm_up()
        try:
            with _signalled(self._timeout) if _is_main() else self._timed(call, self._timeout):
                yield
        except _Overdue as error:
            raise TimeoutError(overdue(self._timeout)).with_traceback(error.__traceback__) from None

    def guard(self, work: Iterator[T]) -> Iterator[T]:
        """`work`, which is moved to a thread of its own if it may have to be left behind."""
        return work if self._timeout is None or _is_main() else self._apart(work)

    def _apart(self, work: Iterator[T]) -> Iterator[T]:
        results: SimpleQueue[list[T] | BaseException] = SimpleQueue()

        def drain() -> None:
            try:
                for result in work:
                    results.put([result])
                results.put([])
            except BaseException as error:
                results.put(error)

        thread = threading.Thread(target=copy_context().run, args=[drain], daemon=True)
        thread.start()
        try:
            while some := self._next(results, thread):
                yield from some
        finally:
            self._is_left = True

    def _next(
        self, results: SimpleQueue[list[T] | BaseException], thread: threading.Thread
    ) -> list[T]:
        while True:
            try:
                result = results.get(timeout=POLL_SECONDS)
            except Empty:
                self._interrupt_if_overdue(thread)
                continue
            if isinstance(result, _Overdue):  # it came just as the call returned
                raise StageError(overdue(self._timeout))
            if isinstance(result, BaseException):
                raise result
            return result

    def _interrupt_if_overdue(self, thread: threading.Thread) -> None:
        with self._lock:
            if self._due is None:
                self._check_running()
                return
            call, deadline = self._due
            if (late := time.monotonic() - deadline) > 0:
                _raise_in(thread, _Overdue)
        if late > GRACE_SECONDS:
            raise StageError(
                f"{call.doing}: {overdue(self._timeout)}, and with `cluster: inline` it cannot be "
                "ended. Mend the code, raise `timeout`, or use `cluster: local`."
            )

    @contextmanager
    def _timed(self, call: Call, seconds: float) -> Iterator[None]:
        self._due = call, time.monotonic() + seconds
        try:
            yield
        finally:
            with self._lock:
                self._due = None
                _raise_in(threading.current_thread(), None)
            if self._is_left:
                raise StoppedError("The stage has ended without this call.")


@contextmanager
def _signalled(seconds: float) -> Iterator[None]:
    def ring(*_: object) -> None:
        raise _Overdue

    handler = signal.signal(signal.SIGALRM, ring)
    timer = signal.setitimer(signal.ITIMER_REAL, seconds, GRACE_SECONDS)
    try:
        yield
    finally:
        signal.setitimer(signal.ITIMER_REAL, *timer)
        signal.signal(signal.SIGALRM, handler)


def _raise_in(thread: threading.Thread, error: type[BaseException] | None) -> None:
    """None takes back an error that the thread has not met yet."""
    pending = ctypes.py_object(error) if error else None
    ctypes.pythonapi.PyThreadState_SetAsyncExc(ctypes.c_ulong(thread.ident or 0), pending)


def _is_main() -> bool:
    return threading.current_thread() is threading.main_thread()
