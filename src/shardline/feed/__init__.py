"""Shards in, training batches out: order, gather, pad and prefetch."""

from shardline.feed.batches import Batches
from shardline.feed.columns import Batch
from shardline.feed.feed import Feed
from shardline.feed.shards import Shards
from shardline.feed.timing import Timing

__all__ = ["Batch", "Batches", "Feed", "Shards", "Timing"]
