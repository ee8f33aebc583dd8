"""Runs a command until standard input closes, then ends it and all that it started.

A parent holds the other end of the pipe, so the command ends even if the parent is killed.
"""

import os
import signal
import subprocess
import sys
import threading
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress

import psutil

GRACE_SECONDS = 10


@contextmanager
def on_a_lifeline(command: list[str], env: Mapping[str, str]) -> Iterator[subprocess.Popen[bytes]]:
    with subprocess.Popen(
        [sys.executable, "-P", "-m", __name__, *command],
        env={**os.environ, **env},
        stdin=subprocess.PIPE,
        start_new_session=True,
    ) as process:
        yield process  # leaving closes its input, and waits for it


def main() -> None:
    child = subprocess.Popen(sys.argv[1:], stdin=subprocess.DEVNULL)

    def end_with_child() -> None:
        child.wait()
        if not stopping.is_set():
            os.killpg(0, signal.SIGKILL)  # its orphans, and this process

    stopping = threading.Event()
    threading.Thread(target=end_with_child, daemon=True).start()
    sys.stdin.read()
    stopping.set()
    family = psutil.Process().children(recursive=True)
    for end in (psutil.Process.terminate, psutil.Process.kill):
        for process in family:
            with suppress(psutil.NoSuchProcess):
                end(process)
        _, family = psutil.wait_procs(family, GRACE_SECONDS)


if __name__ == "__main__":
    main()
