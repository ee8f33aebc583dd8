"""A version of a whole pipeline: the manifests of all its stages, and of its model."""

from shardline.engine.versions.finding import find_version
from shardline.engine.versions.names import VersionName
from shardline.engine.versions.version import Version

__all__ = ["Version", "VersionName", "find_version"]
