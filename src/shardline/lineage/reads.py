"""Stops user code that reads a project file which its fingerprint does not hold."""

import os
import sys
import threading
import traceback
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path
from typing import Any

from shardline.errors import StageError

_CODE_READERS = {"importlib._bootstrap", "_frozen_importlib", "importlib.metadata", "linecache"}


@dataclass
class _Watch:
    root: Path
    allowed: tuple[Path, ...]
    older_threads: list[threading.Thread]
    refusals: list[str] = field(default_factory=list)


_watches: dict[int, _Watch] = {}  # by the thread that entered it


@contextmanager
def watch_reads(root: Path, allowed: Iterable[Path]) -> Iterator[None]:
    """Raises StageError if the code inside reads a file under `root` that is not under `allowed`.

    It covers the calling thread and threads started meanwhile. The error is raised at the read,
    and again on leaving in case the code swallowed it.
    """
    _install_hook()
    thread = threading.get_ident()
    outer = _watches.get(thread)
    watch = _watches[thread] = _Watch(root, tuple(allowed), threading.enumerate())
    try:
        yield
    except Exception:
        if not watch.refusals:
            raise
    finally:
        if outer:
            _watches[thread] = outer
        else:
            del _watches[thread]
    if watch.refusals:
        raise StageError(watch.refusals[0])


def refuse(message: str) -> None:
    """Stops the watched code that this thread is running, if there is any."""
    _refuse(_watching(), message)


def _refuse(watches: list[_Watch], message: str) -> None:
    for watch in watches:
        watch.refusals.append(message)
    if watches:
        raise StageError(message)


def _watching() -> list[_Watch]:
    if own := _watches.get(threading.get_ident()):
        return [own]
    thread = threading.current_thread()
    watches = list(_watches.values())
    # A thread's parent is unknown, so it answers to a watch only when there is just one.
    is_child = len(watches) == 1 and thread not in watches[0].older_threads
    return watches if is_child and not isinstance(thread, threading._DummyThread) else []


@cache
def _install_hook() -> None:
    sys.addaudithook(_on_event)


def _on_event(event: str, arguments: tuple[Any, ...]) -> None:
    if event != "open" or not _watches:
        return
    file, _, flags = arguments
    if isinstance(file, int) or flags & (os.O_WRONLY | os.O_TRUNC | os.O_APPEND | os.O_EXCL):
        return
    for watch in _watching():
        if (name := _undeclared(Path(os.fsdecode(file)), watch)) and not _is_reading_code():
            _refuse(
                [watch],
                f"The stage read {name}, so a change to that file would go unnoticed. Declare it "
                f"under the stage's `files:`, as in `files: {{{name.stem}: {name}}}`, and open the "
                "path that the function gets as that argument.",
            )


def _undeclared(path: Path, watch: _Watch) -> Path | None:
    """The file's path within the project, unless it may be read."""
    root, real = watch.root.resolve(), path.resolve()
    # A link in the project to a file elsewhere is a project file too.
    spelt = Path(os.path.abspath(path))  # noqa: PTH100
    pairs = [(real, root), (spelt, root), (spelt, watch.root.absolute())]
    name = next((p.relative_to(base) for p, base in pairs if p.is_relative_to(base)), None)
    if name is None or not real.is_file():
        return None
    folders = list(name.parents)[:-1]
    is_tooling = (
        (folders and name.parts[0].startswith("."))
        or "site-packages" in name.parts
        or any((root / folder / "pyvenv.cfg").exists() for folder in folders)
    )
    is_allowed = any(real.is_relative_to((root / other).resolve()) for other in watch.allowed)
    return None if is_tooling or is_allowed else name


def _is_reading_code() -> bool:
    """Whether an import or a traceback is the reader. What an import computes is fingerprinted."""
    frames = traceback.walk_stack(sys._getframe())
    return any(frame.f_globals.get("__name__") in _CODE_READERS for frame, _ in frames)
