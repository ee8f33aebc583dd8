"""The units of reading: files known by their content, and the pieces that tasks take."""

from dataclasses import dataclass
from pathlib import PurePath

from shardline.digests import digest_of

COMPRESSIONS = {".gz": "gzip", ".gzip": "gzip", ".zst": "zstd", ".zstd": "zstd"}


@dataclass(frozen=True)
class SourceFile:
    """A file as it was found. `path` is relative to the project root if it lies under it."""

    path: str
    size: int
    digest: str

    @property
    def compression(self) -> str | None:
        return COMPRESSIONS.get(PurePath(self.path).suffix.lower())


@dataclass(frozen=True)
class Piece:
    """What one task reads. For a table format, that is one file."""

    files: tuple[SourceFile, ...]
    format: str

    @property
    def name(self) -> str:
        return ", ".join(file.path for file in self.files)

    @property
    def size(self) -> int:
        return sum(file.size for file in self.files)

    @property
    def digest(self) -> str:
        """Covers all in the piece that decides its rows, so a renamed table keeps its digest."""
        return digest_of(self.format, [(file.digest, file.compression) for file in self.files])
