"""The sections of a pipeline's YAML config, as checked and frozen objects.

A kind of stage has its section in its own file, and `engine.config` puts them all together.
"""

from importlib import import_module
from typing import Any

from shardline.config.base import EXPORT, SOURCE, TRAIN, Call
from shardline.config.batching import BatchFormat, Resources
from shardline.config.document import parse_overrides
from shardline.config.loading import find_root, root_around
from shardline.config.schedule import Timetable
from shardline.config.source import Source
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
    "EarlyStopping",
    "FeedSettings",
    "Hook",
    "Placement",
    "Resources",
    "Schedule",
    "Source",
    "Timetable",
    "Train",
    "find_root",
    "parse_overrides",
    "root_around",
]

# Users' programs import these from here.
_HOMES = {
    "Config": "engine.config",
    "load_config": "engine.config",
    "Export": "stages.export",
    "FitStage": "stages.fit",
    "Holdout": "stages.holdout",
    "HoldoutStage": "stages.holdout",
    "MapStage": "stages.map",
}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"shardline.{_HOMES[name]}"), name)
