"""Shards as Arrow tables: reading their columns and selections, cutting rows, and writing."""

from shardline.tables.composing import inherit, selected
from shardline.tables.dropped import read_dropped
from shardline.tables.reading import read_first, read_shard, read_value, schema_of
from shardline.tables.writer import Given, ShardWriter, rewrite

__all__ = [
    "Given",
    "ShardWriter",
    "inherit",
    "read_dropped",
    "read_first",
    "read_shard",
    "read_value",
    "rewrite",
    "schema_of",
    "selected",
]
