"""Shardline: never stale, never redone, never starved.

Each name below is imported when it is first used, so reading a dataset loads no more than it needs.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from shardline.errors import ConfigError, DataError, ShardlineError, StageError, StaleError

if TYPE_CHECKING:
    from shardline.api.bundling import bundle
    from shardline.api.chain import Chain, read
    from shardline.api.diff import diff
    from shardline.api.export import export
    from shardline.api.functions import fitted, materialize, open_dataset, plan
    from shardline.api.serving import Bundle, load_bundle
    from shardline.api.versions.log import log
    from shardline.api.versions.models import training_data
    from shardline.api.versions.tags import tag, tags, untag
    from shardline.dataset import Dataset
    from shardline.feed import Feed
    from shardline.formats.tfrecord import read_tfrecord, write_tfrecord

_HOMES = {
    "Bundle": "api.serving",
    "Chain": "api.chain",
    "Dataset": "dataset",
    "Feed": "feed",
    "bundle": "api.bundling",
    "diff": "api.diff",
    "export": "api.export",
    "fitted": "api.functions",
    "log": "api.versions.log",
    "load_bundle": "api.serving",
    "materialize": "api.functions",
    "open_dataset": "api.functions",
    "plan": "api.functions",
    "read": "api.chain",
    "read_tfrecord": "formats.tfrecord",
    "tag": "api.versions.tags",
    "tags": "api.versions.tags",
    "training_data": "api.versions.models",
    "untag": "api.versions.tags",
    "write_tfrecord": "formats.tfrecord",
}

__all__ = [
    "Bundle",
    "Chain",
    "ConfigError",
    "DataError",
    "Dataset",
    "Feed",
    "ShardlineError",
    "StageError",
    "StaleError",
    "bundle",
    "diff",
    "export",
    "fitted",
    "load_bundle",
    "log",
    "materialize",
    "open_dataset",
    "plan",
    "read",
    "read_tfrecord",
    "tag",
    "tags",
    "training_data",
    "untag",
    "write_tfrecord",
]


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'shardline' has no attribute {name!r}")
    return getattr(import_module(f"shardline.{_HOMES[name]}"), name)
