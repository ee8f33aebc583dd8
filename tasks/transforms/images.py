"""Lets a config name those of `shardline.transforms.images` through this module too."""

from shardline.transforms.images import *  # noqa: F403
