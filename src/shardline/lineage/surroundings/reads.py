"""Stops user code that reads a project file or folder which its fingerprint does not hold."""

import os
import sys
import threading
import traceback
from collections.abc import Collection, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import cache, wraps
from pathlib import Path
from typing import Any
from weakref import WeakKeyDictionary

from shardline.errors import StageError

_CODE_READERS = {
    *("importlib._bootstrap", "importlib.metadata", "linecache"),
    "shardline.lineage.importing.libraries",
    "shardline.lineage.importing.modules",
    "shardline.lineage.surroundings.files",
}
_CODE_LISTERS = {*_CODE_READERS, "importlib_metadata", "pkg_resources", "pkgutil"}
_EVENTS = {"open", "os.listdir", "os.scandir", "os.mkdir", "os.rename"}


@dataclass
class _Watch:
    root: Path
    allowed: tuple[Path, ...]
    made: set[Path]
    refusals: list[str] = field(default_factory=list)


_watches: dict[int, _Watch] = {}  # by the thread that entered it
_owners: WeakKeyDictionary[threading.Thread, int] = WeakKeyDictionary()  # of threads started inside


@contextmanager
def watch_reads(
    root: Path, allowed: Iterable[Path], made: set[Path] | None = None
) -> Iterator[None]:
    """Raises StageError if the code inside reads a file under `root` that is not under `allowed`.

    Listing a folder is a read. What the code itself creates may be read: it is added to `made`,
    which a later watch of the same code can take over.

    It covers the calling thread and those that watched code starts. The error is raised at the
    read, and again on leaving in case the code swallowed it.
    """
    _install_hooks()
    thread = threading.get_ident()
    outer = _watches.get(thread)
    watch = _watches[thread] = _Watch(root, tuple(allowed), set() if made is None else made)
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
    if watch := _watches.get(_owner()):
        watch.refusals.append(message)
        raise StageError(message)


def _owner() -> int:
    """The thread whose watch covers this one."""
    own = threading.get_ident()
    return own if own in _watches else _owners.get(threading.current_thread(), own)


@cache
def _install_hooks() -> None:
    start = threading.Thread.start

    @wraps(start)
    def start_and_note_owner(thread: threading.Thread) -> None:
        if _watches and (owner := _owner()) in _watches:
            _owners[thread] = owner
        start(thread)

    # Python 3.11 has no other way to learn which thread started which.
    threading.Thread.start = start_and_note_owner  # type: ignore[method-assign, assignment]
    sys.addaudithook(_on_event)


def _on_event(event: str, arguments: tuple[Any, ...]) -> None:
    if not _watches or event not in _EVENTS or isinstance(arguments[0], int):
        return
    if (watch := _watches.get(_owner())) is None:
        return
    path = Path(os.fsdecode(arguments[0] or "."))
    match event, arguments:
        case "open", (_, _, flags) if flags & os.O_TRUNC:
            watch.made.add(path.resolve())
        case ("open", (_, _, flags)) if flags & os.O_EXCL:
            _on_create(path, watch)
        case "open", (_, _, flags) if not flags & (os.O_WRONLY | os.O_APPEND) and path.is_file():
            _on_read(path, watch, "read", _CODE_READERS)
        case "os.mkdir", _:
            _on_create(path, watch)
        case "os.rename", (_, destination, *_) if path.resolve() in watch.made:
            watch.made.add(Path(os.fsdecode(destination)).resolve())
        case "os.listdir" | "os.scandir", _ if path.is_dir():
            _on_read(path, watch, "listed", _CODE_LISTERS)


def _on_create(path: Path, watch: _Watch) -> None:
    if not path.exists():  # or else the call is about to fail
        watch.made.add(path.resolve())


def _on_read(path: Path, watch: _Watch, verb: str, excused: Collection[str]) -> None:
    if (name := _undeclared(path, watch)) and not _is_called_by(excused):
        refuse(
            f"The stage {verb} {name}, so a change to that {'folder' if path.is_dir() else 'file'} "
            "would go unnoticed. Declare it under the stage's `files:`, as in "
            f"`files: {{{name.stem or 'project'}: {name}}}`, and use the path that the function "
            "gets as that argument."
        )


def _undeclared(path: Path, watch: _Watch) -> Path | None:
    """The path relative to the project, or None if the code may read it."""
    root, real = watch.root.resolve(), path.resolve()
    # A link in the project to a file elsewhere is a project file too.
    spelt = Path(os.path.abspath(path))  # noqa: PTH100
    pairs = [(real, root), (spelt, root), (spelt, watch.root.absolute())]
    name = next((p.relative_to(base) for p, base in pairs if p.is_relative_to(base)), None)
    if name is None or not watch.made.isdisjoint([real, *real.parents]):
        return None
    folders = ([name, *name.parents] if real.is_dir() else list(name.parents))[:-1]
    is_tooling = (
        (folders and name.parts[0].startswith("."))
        or "site-packages" in name.parts
        or any((root / folder / "pyvenv.cfg").exists() for folder in folders)
    )
    is_allowed = any(real.is_relative_to((root / other).resolve()) for other in watch.allowed)
    return None if is_tooling or is_allowed else name


def _is_called_by(modules: Collection[str]) -> bool:
    """Whether one of `modules` is on the stack, as when an import or a traceback reads a file."""
    frames = traceback.walk_stack(sys._getframe())
    return any(frame.f_globals.get("__name__") in modules for frame, _ in frames)
