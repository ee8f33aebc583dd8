"""Shards in, training batches out: order, gather, pad and prefetch."""

from shardline.feed.feed import Feed
from shardline.feed.gather.columns import Batch
from shardline.feed.gather.shards import Shards
from shardline.feed.passes.batches import Batches
from shardline.feed.passes.timing import Timing

__all__ = ["Batch", "Batches", "Feed", "Shards", "Timing"]
