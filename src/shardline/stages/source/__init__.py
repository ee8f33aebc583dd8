"""A source: the first step of each split, from files, generators or the Hub to shards."""

from shardline.stages.source.stage import SourceStage

__all__ = ["SourceStage"]
