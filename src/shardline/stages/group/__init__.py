"""`group`: one row for each distinct key, with SQL aggregates of its rows."""

from shardline.stages.group.stage import GroupStage

__all__ = ["GroupStage"]
