"""What the driver asks of training workers, and what they tell it."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

from shardline.config import FeedSettings, Train
from shardline.execution.user_code import UserCode
from shardline.store import Blob


@dataclass(frozen=True)
class TrainJob:
    """`data` maps `train`, and `validation` if there is one, to a manifest's URI."""

    train: Train
    feed: FeedSettings
    code: UserCode
    data: Mapping[str, str]


@dataclass(frozen=True)
class Place:
    """A worker's rank, and the addresses of all workers if there are several."""

    rank: int = 0
    peers: tuple[str, ...] = ()

    @property
    def world_size(self) -> int:
        return len(self.peers) or 1


@dataclass(frozen=True)
class Trained:
    """One worker's result. Only rank 0 stores the model; `weights` is a digest of each one's."""

    model: Blob | None
    history: list[dict[str, Any]]
    device: str
    weights: str


Tell = Callable[[int, int, str], None]
"""Takes the steps done, the steps in all, and a line worth keeping or else an empty one."""
