"""Pipelines written in Python: `read`, and then a method for each key of a config."""

from shardline.api.chain.chain import Chain
from shardline.api.chain.reading import read

__all__ = ["Chain", "read"]
