"""The units of reading: files known by their content, and the pieces that tasks take."""

from dataclasses import dataclass

from shardline.digests import digest_of

COMPRESSIONS = {".gz": "gzip", ".gzip": "gzip", ".zst": "zstd", ".zstd": "zstd"}


@dataclass(frozen=True)
class SourceFile:
    """A file as it was found. `path` is relative to the project root if it lies under it."""

    path: str
    size: int
    digest: str
    compression: str | None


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
    def digest(self) -> str:
        """Covers all in the piece that decides its rows, so a renamed table keeps its digest."""
        return digest_of(self.format, [(file.digest, file.compression) for file in self.files])


def extension_of(name: str) -> str:
    _, dot, extension = name.rpartition("/")[2].rpartition(".")
    return dot and f".{extension.lower()}"
