"""Where results are kept, by content."""

from shardline.store.documents import Blob, Manifest, Output, Record, Shard
from shardline.store.store import Store, manifest_path

__all__ = ["Blob", "Manifest", "Output", "Record", "Shard", "Store", "manifest_path"]
