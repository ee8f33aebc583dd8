"""A pipeline's YAML config, as checked and frozen objects."""

from shardline.config.base import Call
from shardline.config.document import parse_overrides
from shardline.config.loading import find_root, load_config, root_around
from shardline.config.pipeline import EXPORT, SOURCE, TRAIN, Config
from shardline.config.schedule import Timetable
from shardline.config.source import Source
from shardline.config.stages import (
    BatchFormat,
    Export,
    FitStage,
    Holdout,
    HoldoutStage,
    MapStage,
    Resources,
)
from shardline.config.training import (
    HOOKS,
    EarlyStopping,
    FeedSettings,
    Hook,
    Placement,
    Schedule,
    Train,
)

__all__ = [
    "EXPORT",
    "HOOKS",
    "SOURCE",
    "TRAIN",
    "BatchFormat",
    "Call",
    "Config",
    "EarlyStopping",
    "Export",
    "FeedSettings",
    "FitStage",
    "Holdout",
    "HoldoutStage",
    "Hook",
    "MapStage",
    "Placement",
    "Resources",
    "Schedule",
    "Source",
    "Timetable",
    "Train",
    "find_root",
    "load_config",
    "parse_overrides",
    "root_around",
]
