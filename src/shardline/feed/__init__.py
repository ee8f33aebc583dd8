"""Shards in, training batches out: order, gather, pad and prefetch."""

from shardline.feed.columns import Batch
from shardline.feed.feed import Feed
from shardline.feed.shards import Shards

__all__ = ["Batch", "Feed", "Shards"]
