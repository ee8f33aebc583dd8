"""Where results are kept, by content."""

from shardline.store.documents import FEATURES, MODEL, VALUE, Blob, Manifest, Output, Record, Shard
from shardline.store.store import Store, manifest_path

__all__ = [
    "FEATURES",
    "MODEL",
    "VALUE",
    "Blob",
    "Manifest",
    "Output",
    "Record",
    "Shard",
    "Store",
    "manifest_path",
]
