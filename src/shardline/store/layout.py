"""The names of a store's files. A file by any other name is someone else's, and is left alone."""

import re
import uuid
from collections.abc import Callable
from dataclasses import dataclass
from typing import Literal

from shardline.digests import DIGEST_LENGTH, Hash, new_fast_hash, new_hash

MARKER = "shardline.json"
ARROW = ".b3.arrow"
HASH = f"[0-9a-f]{{{DIGEST_LENGTH}}}"
TAG_NAME = "[A-Za-z0-9][A-Za-z0-9._-]{0,63}"
_FANNED_OUT = f"(?P<fan>[0-9a-f]{{2}})/(?=(?P=fan))(?P<name>{HASH})"


@dataclass(frozen=True)
class Area:
    """A folder of the store, and the pattern of our files in it."""

    folder: str
    pattern: str

    def match(self, path: str) -> re.Match[str] | None:
        return re.fullmatch(f"{self.folder}/{self.pattern}", path)

    def part(self, path: str, group: str = "name") -> str:
        """A part of the path of one of our files: by default its checksum, key or id."""
        match = self.match(path)
        assert match is not None
        return match[group]


BLOBS = Area(
    "blobs", rf"{_FANNED_OUT}((\.b3)?\.arrow|\.tfrecord|\.json|\.ckpt|\.zip|/model(\.\w*)?)"
)
RECORDS = Area("records", rf"{_FANNED_OUT}\.json")
MANIFESTS = Area("manifests", rf"(?P<name>{HASH})\.json")
VERSIONS = Area("versions", r"(?P<name>[\w-]+/[\w-]+/[\w-]+)\.txt")
INDEXES = Area("indexes", r"(?P<name>[\w-]+/[\w-]+)\.gz")
HISTORY = Area("history", rf"(?P<pipeline>[\w-]+)/(?P<number>\d+)-(?P<name>{HASH})\.json")
TAGS = Area("tags", rf"(?P<pipeline>[\w-]+)/(?P<name>{TAG_NAME})\.json")
CHECKPOINTS = Area("checkpoints", rf"(?P<name>{HASH})/\d+\.json")
JOURNALS = Area("journals", rf"(?P<name>{HASH})\.json")
SHELVES = Area("shelves", rf"[0-9a-f]{{2}}/(?P<shelf>{HASH})/(?P<name>{HASH})")
SCRATCH = Area("tmp", rf"shardline-{HASH}(\.\w+)*")
LEASES = Area("leases", rf"(?P<role>run|read|gc)-(?P<host>{HASH})-(?P<pid>\d{{1,9}})-{HASH}")
CLAIMS = Area("claims", rf"(paths|notices)/(?P<name>{LEASES.pattern})/{HASH}")

SHELF = "shelf"
"""The name under a `per_row` record's `facts` of the shelf that lists its key."""


def hash_for(path: str) -> Callable[[], Hash]:
    """The hash of a blob's checksum, which the end of its name tells."""
    return new_fast_hash if path.endswith(ARROW) else new_hash


def blob_path(checksum: str, suffix: str) -> str:
    path = f"{BLOBS.folder}/{checksum[:2]}/{checksum}{suffix}"
    assert BLOBS.match(path), f"add {suffix} to BLOBS, or `gc` would never remove such a blob"
    return path


def record_path(key: str) -> str:
    return f"{RECORDS.folder}/{key[:2]}/{key}.json"


def manifest_path(manifest_id: str) -> str:
    return f"{MANIFESTS.folder}/{manifest_id}.json"


def versions_path(pipeline: str, stage: str, split: str) -> str:
    return f"{VERSIONS.folder}/{pipeline}/{stage}/{split}.txt"


def index_path(pipeline: str, stage: str) -> str:
    return f"{INDEXES.folder}/{pipeline}/{stage}.gz"


def checkpoints_folder(course: str) -> str:
    return f"{CHECKPOINTS.folder}/{course}"


def history_path(pipeline: str, number: int, version_id: str) -> str:
    return f"{HISTORY.folder}/{pipeline}/{number}-{version_id}.json"


def history_start_path(pipeline: str) -> str:
    return f"{HISTORY.folder}/{pipeline}/started"


def tag_path(pipeline: str, name: str) -> str:
    return f"{TAGS.folder}/{pipeline}/{name}.json"


def pin_path(pipeline: str, pin: str) -> str:
    return f"pins/{pipeline}/{pin}.txt"


def journal_path(name: str) -> str:
    return f"{JOURNALS.folder}/{name}.json"


def shelf_folder(shelf: str) -> str:
    return f"{SHELVES.folder}/{shelf[:2]}/{shelf}"


def shelf_path(shelf: str, key: str) -> str:
    return f"{shelf_folder(shelf)}/{key}"


def scratch_path(suffix: str) -> str:
    return f"{SCRATCH.folder}/shardline-{uuid.uuid4().hex}{suffix}"


def claims_folder(kind: Literal["paths", "notices"], lease: str) -> str:
    return f"{CLAIMS.folder}/{kind}/{lease.rpartition('/')[2]}"


def lease_path(role: str, host: str, pid: int) -> str:
    return f"{LEASES.folder}/{role}-{host}-{pid}-{uuid.uuid4().hex}"
