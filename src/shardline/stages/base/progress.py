"""Live progress, for whoever in this process wants to show it."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass

from shardline.stages.base.stage import Step


@dataclass(frozen=True)
class Progress:
    """`done` of `total` shards, or training steps. `note` is a line worth keeping."""

    step: Step
    done: int
    total: int
    note: str = ""


Watcher = Callable[[Progress], None]
_watchers: list[Watcher] = []


@contextmanager
def watching(watcher: Watcher) -> Iterator[None]:
    """Inside, `watcher` is called with all progress, from the thread that makes it."""
    _watchers.append(watcher)
    try:
        yield
    finally:
        _watchers.remove(watcher)


def announce(progress: Progress) -> None:
    for watcher in list(_watchers):
        watcher(progress)
