"""Where results are kept, by content."""

from shardline.store.documents import (
    FEATURES,
    MODEL,
    VALUE,
    WARNINGS,
    Blob,
    Manifest,
    Output,
    Record,
    Shard,
)
from shardline.store.layout import manifest_path
from shardline.store.leases import in_use
from shardline.store.store import Store

__all__ = [
    "FEATURES",
    "MODEL",
    "VALUE",
    "WARNINGS",
    "Blob",
    "Manifest",
    "Output",
    "Record",
    "Shard",
    "Store",
    "in_use",
    "manifest_path",
]
