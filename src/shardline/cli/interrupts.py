"""Ctrl-C during a run, which may have to wait for a call that cannot be interrupted."""

import signal
from collections.abc import Iterator
from contextlib import contextmanager

from shardline.cli.exits import STOPPED, exit_at_once
from shardline.cli.terminal import errors


@contextmanager
def answering_ctrl_c() -> Iterator[None]:
    """The first is answered at once, and the run winds down. The second does not wait for that."""

    def stop(*_: object) -> None:
        signal.signal(signal.SIGINT, leave)
        errors.print("Stopping after the work at hand. Press Ctrl-C again to leave at once.")
        raise KeyboardInterrupt

    def leave(*_: object) -> None:
        errors.print(STOPPED)
        exit_at_once(1)

    before = signal.getsignal(signal.SIGINT)
    if before != signal.SIG_IGN:  # as in a shell's background job
        signal.signal(signal.SIGINT, stop)
    try:
        yield
    finally:
        if signal.getsignal(signal.SIGINT) is stop:
            signal.signal(signal.SIGINT, before)
