"""The kinds of stage. To add one, write its file here and name its class in `KINDS`."""

from shardline.stages.base.stage import Stage
from shardline.stages.concat import ConcatStage
from shardline.stages.filter import FilterStage
from shardline.stages.fit import FitStage
from shardline.stages.holdout import HoldoutStage
from shardline.stages.map import MapStage
from shardline.stages.where import WhereStage

KINDS: tuple[type[Stage], ...] = (
    MapStage,
    FilterStage,
    WhereStage,
    FitStage,
    HoldoutStage,
    ConcatStage,
)
"""Those that a config lists under `stages`. Sources, the export and training have own sections."""
