"""How two versions of a stage differ: in what made them, in their schema, and in their rows."""

from shardline.inspection.diff.difference import Difference, difference_of

__all__ = ["Difference", "difference_of"]
