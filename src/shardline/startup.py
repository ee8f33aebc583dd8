"""A quicker and quieter start for the processes that Shardline works in."""

import atexit
import gc
import os
import subprocess
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from importlib.machinery import ModuleSpec, PathFinder, SourceFileLoader
from types import ModuleType
from typing import Any

_LEVEL = "TF_CPP_MIN_LOG_LEVEL"
_FILTER = """
import os, sys
for line in sys.stdin.buffer:
    if b"before absl::InitializeLog()" not in line and b"] oneDNN custom operations" not in line:
        os.write(2, line)
"""


def collect_garbage_rarely() -> None:
    """Call it before the large imports.

    They make objects that live for ever, and with Python's defaults the collector walks them again
    and again, and once more at exit. That is a third of the time that Prefect takes to load.
    """
    gc.set_threshold(50_000)
    atexit.register(gc.freeze)


@contextmanager
def collecting_no_garbage() -> Iterator[None]:
    """For work that makes many objects and keeps them, which the collector would only walk."""
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_enabled:
            gc.enable()


def quiet_tensorflow() -> None:
    """If this process imports TensorFlow from now on, it logs no more than the user asks for."""
    if _QuietLoader not in sys.meta_path:
        sys.meta_path.insert(0, _QuietLoader)


class _QuietLoader(SourceFileLoader):
    @classmethod
    def find_spec(cls, name: str, path: Any = None, target: Any = None) -> ModuleSpec | None:
        spec = PathFinder.find_spec(name) if name == "tensorflow" else None
        if not (spec and isinstance(spec.loader, SourceFileLoader)):
            return None
        spec.loader = cls(name, spec.loader.path)
        return spec

    def exec_module(self, module: ModuleType) -> None:
        """Below level 3, it logs an error on every machine with no GPU. Failures still raise."""
        level = os.environ.get(_LEVEL, "3")
        if level == "0":
            return super().exec_module(module)
        os.putenv(_LEVEL, level)  # not in `os.environ`, where a fingerprint might count it
        with _without_onednn_notice():
            return super().exec_module(module)


@contextmanager
def _without_onednn_notice() -> Iterator[None]:
    """It is printed before the level is read. A process filters it, so a crash's words get out."""
    command = [sys.executable, "-I", "-S", "-c", _FILTER]
    sieve = subprocess.Popen(command, stdin=subprocess.PIPE, start_new_session=True)
    assert sieve.stdin is not None
    saved = os.dup(2)
    os.dup2(sieve.stdin.fileno(), 2)
    try:
        yield
    finally:
        os.dup2(saved, 2)
        os.close(saved)
        sieve.stdin.close()
        threading.Thread(target=sieve.wait, daemon=True).start()  # a child may hold the pipe
