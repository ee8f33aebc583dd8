"""`dedup`: drops each row that repeats an earlier one, exactly or nearly."""

from shardline.stages.dedup.stage import DedupStage

__all__ = ["DedupStage"]
