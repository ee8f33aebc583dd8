"""Keeps TensorFlow's threads out of Python while the interpreter exits.

tf.data calls Python from threads that Python does not wait for. One that is inside a call when the
interpreter shuts down is killed there, and the iterator that owns it then waits for it forever.
"""

import atexit
import threading
from collections.abc import Callable
from typing import Any

_QUIET_SECONDS = 0.1  # without a call, after which the threads are taken to be at rest


class ExitGate:
    """At exit, turns new calls away and waits until they have stopped coming."""

    def __init__(self) -> None:
        self._call_ended = threading.Condition()
        self._inside = 0
        self._closed = False
        atexit.register(self._close)

    def guard(self, function: Callable[..., Any]) -> Callable[..., Any]:
        def guarded(*args: Any) -> Any:
            with self._call_ended:
                self._inside += 1
            try:
                if self._closed:
                    raise StopIteration  # which tf.data takes for the end of its input
                return function(*args)
            finally:
                with self._call_ended:
                    self._inside -= 1
                    self._call_ended.notify()

        return guarded

    def _close(self) -> None:
        self._closed = True
        with self._call_ended:
            while self._call_ended.wait(_QUIET_SECONDS) or self._inside:
                pass
