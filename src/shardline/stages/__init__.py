"""The kinds of stage. To add one, write its file here and name its class in `KINDS`."""

from shardline.stages.base.stage import Stage
from shardline.stages.check import CheckStage
from shardline.stages.concat import ConcatStage
from shardline.stages.decontaminate import DecontaminateStage
from shardline.stages.dedup import DedupStage
from shardline.stages.filter import FilterStage
from shardline.stages.fit import FitStage
from shardline.stages.group import GroupStage
from shardline.stages.holdout import HoldoutStage
from shardline.stages.join import JoinStage
from shardline.stages.map import MapStage
from shardline.stages.where import WhereStage

KINDS: tuple[type[Stage], ...] = (
    MapStage,
    FilterStage,
    WhereStage,
    FitStage,
    HoldoutStage,
    ConcatStage,
    DedupStage,
    DecontaminateStage,
    JoinStage,
    GroupStage,
    CheckStage,
)
"""Those that a config lists under `stages`. Sources, the export and training have own sections."""
