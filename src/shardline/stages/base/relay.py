"""What joins steps that overlap: one hands on its shards as they finish, and one starts early."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

from shardline.cluster.fanout import Lane
from shardline.store import Record

if TYPE_CHECKING:
    from shardline.stages.base.shardwise import Pass

Records = Mapping[str, Record]
"""Records by the keys that they are filed under."""


@dataclass
class HeadStart:
    """What was done for a step before its turn: the keys of the units `begun`, and a count."""

    begun: set[str] = field(default_factory=set)
    done: int = 0
    seconds: float = 0


@dataclass(frozen=True)
class Relay:
    """A step's part in an overlap, which by default is none.

    Work that `is_early` comes before the step's turn, on some of its input. Each of the `followers`
    is offered each part of the step's pass as soon as it is done.
    """

    lane: Lane = field(default_factory=Lane)
    head_start: HeadStart = field(default_factory=HeadStart)
    followers: Sequence[Callable[["Pass"], None]] = ()
    is_early: bool = False
