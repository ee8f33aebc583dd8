"""Lets a config name those of `shardline.transforms.numeric` through this module too."""

from shardline.transforms.numeric import *  # noqa: F403
