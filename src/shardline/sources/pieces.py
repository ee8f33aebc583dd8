"""The units of reading: files known by their content, and the pieces that tasks take."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import lru_cache
from typing import Any

from shardline.digests import digest_of
from shardline.sources.typing.surveys import Survey

COMPRESSIONS = {
    **dict.fromkeys((".gz", ".gzip", ".tgz"), "gzip"),
    **dict.fromkeys((".zst", ".zstd"), "zstd"),
    ".bz2": "bz2",
    ".xz": "xz",
}

UNHASHED = "unhashed:"
"""With its path, the digest of a file of which a preview reads only the start."""
START_BLOCKS = 4
SPAN_BYTES = 32 << 20

_SHARD_NUMBER = re.compile(r"-\d+(-of-\d+)?$")


@dataclass(frozen=True)
class Row:
    """A file's row of metadata, under the `survey` of all `files` of it. CSV stays text."""

    digest: str
    values: Mapping[str, Any] = field(compare=False)
    survey: Survey = field(compare=False)
    files: tuple["SourceFile", ...] = field(compare=False)
    is_text: bool


@dataclass(frozen=True)
class Place:
    """The selected columns that a file gets from where it lies."""

    folders: tuple[tuple[str, str | None], ...] = ()
    row: Row | None = None
    path: str | None = None

    def to_json(self) -> list[Any]:
        return [self.folders, self.row and self.row.digest, self.path]


@dataclass(frozen=True)
class SourceFile:
    """A file as it was found. `path` is relative to the project root if it lies under it.

    An object on S3 has its URI as `path`, and an `etag`. A small file may come with its
    `content`, which is then known to have that digest.
    """

    path: str
    size: int
    digest: str
    compression: str | None
    etag: str | None = None
    place: Place | None = field(default=None, kw_only=True)
    content: bytes | None = field(default=None, compare=False, repr=False)


@dataclass(frozen=True)
class Span:
    """Whole rows of a large file. `start` and `stop` count bytes, or in Parquet rows.

    In a text file, `digest` is of those bytes alone, and they begin on `line`. `heading` is what
    the top of the file, on `heading_line`, says of how to read them.
    """

    start: int
    stop: int
    size: int
    digest: str
    line: int = 0
    heading: str = ""
    heading_line: int = 0


@dataclass(frozen=True)
class Piece:
    """What one task reads: a file of rows or a span of it, and any file that describes it."""

    files: tuple[SourceFile, ...]
    format: str
    span: Span | None = field(default=None, kw_only=True)
    rows_key: str | None = field(default=None, kw_only=True)

    @property
    def name(self) -> str:
        return self.files[0].path

    @property
    def size(self) -> int:
        return self.span.size if self.span else sum(file.size for file in self.files)

    @property
    def metadata(self) -> tuple[SourceFile, ...]:
        """The files that discovery took the `Row` of each of these from."""
        place = self.files[0].place
        return place.row.files if place and place.row else ()

    @property
    def only_start(self) -> bool:
        return self.files[0].digest.startswith(UNHASHED)

    @property
    def blocks_to_survey(self) -> int | None:
        return START_BLOCKS if self.only_start else None

    @property
    def digest(self) -> str:
        """Covers all that its reader heeds, so a renamed table keeps its digest."""
        if self.span:
            return digest_of(self.format, self.span.digest, self.span.heading)
        whole = digest_of(self.format, [(file.digest, file.compression) for file in self.files])
        return whole if self.rows_key is None else digest_of(whole, self.rows_key)


def extension_of(name: str) -> str:
    """In lower case, and without a shard number such as that of x.tfrecord-00000-of-00004."""
    _, dot, extension = name.rpartition("/")[2].rpartition(".")
    return dot and dot + _unnumbered(extension)


@lru_cache
def _unnumbered(extension: str) -> str:
    return _SHARD_NUMBER.sub("", extension.lower())
