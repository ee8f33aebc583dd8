"""Lets a config name those of `shardline.transforms.sequences` through this module too."""

from shardline.transforms.sequences import *  # noqa: F403
