"""What a stage's result depends on besides its input: code, libraries, files and settings."""

from shardline.lineage.fingerprint import Fingerprint, Unfollowed
from shardline.lineage.project_code import ProjectCode
from shardline.lineage.surroundings.folder import working_in
from shardline.lineage.surroundings.reads import watch_reads

__all__ = ["Fingerprint", "ProjectCode", "Unfollowed", "watch_reads", "working_in"]
