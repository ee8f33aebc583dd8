"""The working folder, which all threads of a process share."""

import os
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path


@dataclass(eq=False)
class _Visit:
    came_from: Path


_visits: list[_Visit] = []
_lock = threading.Lock()


@contextmanager
def working_in(folder: Path) -> Iterator[None]:
    """`contextlib.chdir` for threads that may leave in any order.

    A thread that leaves does not move those that entered after it. The last one to leave goes back
    to the folder that the first one came from.
    """
    with _lock:
        visit = _Visit(Path.cwd())
        os.chdir(folder)
        _visits.append(visit)
    try:
        yield
    finally:
        with _lock:
            later = _visits[_visits.index(visit) + 1 :]
            _visits.remove(visit)
            if later:
                later[0].came_from = visit.came_from
            else:
                os.chdir(visit.came_from)
