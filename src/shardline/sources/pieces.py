"""The units of reading: files known by their content, and the pieces that tasks take."""

import re
from dataclasses import dataclass

from shardline.digests import digest_of

COMPRESSIONS = {".gz": "gzip", ".gzip": "gzip", ".zst": "zstd", ".zstd": "zstd"}

UNHASHED = "unhashed:"
"""With its path, the digest of a file of which a preview reads only the start."""
START_BLOCKS = 4

_SHARD_NUMBER = re.compile(r"-\d+(-of-\d+)?$")


@dataclass(frozen=True)
class SourceFile:
    """A file as it was found. `path` is relative to the project root if it lies under it.

    An object on S3 has its URI as `path`, and an `etag`.
    """

    path: str
    size: int
    digest: str
    compression: str | None
    etag: str | None = None


@dataclass(frozen=True)
class Piece:
    """What one task reads: a file of rows, followed by any file that describes it."""

    files: tuple[SourceFile, ...]
    format: str

    @property
    def name(self) -> str:
        return self.files[0].path

    @property
    def size(self) -> int:
        return sum(file.size for file in self.files)

    @property
    def only_start(self) -> bool:
        return self.files[0].digest.startswith(UNHASHED)

    @property
    def blocks_to_survey(self) -> int | None:
        return START_BLOCKS if self.only_start else None

    @property
    def digest(self) -> str:
        """Covers all in the piece that decides its rows, so a renamed table keeps its digest."""
        return digest_of(self.format, [(file.digest, file.compression) for file in self.files])


def extension_of(name: str) -> str:
    """In lower case, and without a shard number such as that of x.tfrecord-00000-of-00004."""
    _, dot, extension = name.rpartition("/")[2].rpartition(".")
    return dot and dot + _SHARD_NUMBER.sub("", extension.lower())
