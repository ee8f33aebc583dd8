"""What the driver asks of training workers, and what they tell it."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from typing import Any

from shardline.config import FeedSettings, Train
from shardline.errors import StageError
from shardline.store import Blob, Record
from shardline.usercode.code import UserCode


class MisfitError(StageError):
    """The model does not fit a batch of its data."""


@dataclass(frozen=True)
class Scoring:
    """A split with its manifest's URI, and the model to score on it."""

    split: str
    rows: str
    model: Blob


@dataclass(frozen=True)
class TrainJob:
    """`data` maps `train`, and `validation` if there is one, to a manifest's URI.

    `course` is the hash of all that decides the weights after a given step. How many steps there
    are is not part of it, so a longer run finds the checkpoints of a shorter one. With `scoring`,
    the model is built as for training, and then scored.
    """

    pipeline: str
    course: str
    train: Train
    feed: FeedSettings
    code: UserCode
    hooks: Mapping[str, UserCode]
    data: Mapping[str, str]
    scoring: Scoring | None = None

    @property
    def all_code(self) -> UserCode:
        """The code to run the whole training under: it may read what any of its parts declares."""
        parts = {"train": self.code, **self.hooks}
        files = {f"{part}.{name}": f for part, c in parts.items() for name, f in c.files.items()}
        fingerprint = self.code.fingerprint  # None if any part has none, so that nothing is watched
        for other in (hook.fingerprint for hook in self.hooks.values()):
            fingerprint = fingerprint and other and fingerprint.with_files(other.files)
        return replace(self.code, files=files, fingerprint=fingerprint)


@dataclass(frozen=True)
class Place:
    """A worker's rank, the addresses of all workers if there are several, and where to resume."""

    rank: int = 0
    peers: tuple[str, ...] = ()
    checkpoint: Record | None = None

    @property
    def world_size(self) -> int:
        return len(self.peers) or 1


@dataclass(frozen=True)
class Trained:
    """One worker's result. Only rank 0 stores the model; `weights` is a digest of each one's."""

    model: Blob | None
    metrics: dict[str, float]
    history: list[dict[str, float]]
    speeds: list[dict[str, Any]]
    device: str
    weights: str | None = None
    warnings: tuple[str, ...] = ()


Tell = Callable[[int, int, str], None]
"""Takes the steps done, the steps in all, and a line worth keeping or else an empty one."""
