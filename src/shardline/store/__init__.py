"""Where results are kept, by content."""

from shardline.store.claims import claiming
from shardline.store.documents import (
    COUNTS,
    FEATURES,
    MODEL,
    REASON,
    VALUE,
    WARNINGS,
    Manifest,
    Output,
    Record,
)
from shardline.store.layout import ARROW, manifest_path
from shardline.store.leases import in_use
from shardline.store.series import SERIES, SeriesOrigin
from shardline.store.shards import Blob, Column, Part, Selection, Shard
from shardline.store.store import Store

__all__ = [
    "ARROW",
    "COUNTS",
    "FEATURES",
    "MODEL",
    "REASON",
    "SERIES",
    "VALUE",
    "WARNINGS",
    "Blob",
    "Column",
    "Manifest",
    "Output",
    "Part",
    "Record",
    "Selection",
    "SeriesOrigin",
    "Shard",
    "Store",
    "claiming",
    "in_use",
    "manifest_path",
]
