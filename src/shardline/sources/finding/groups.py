"""Many small files as a few pieces, cut so that one more file disturbs only its own."""

import os
from collections.abc import Iterator, Mapping
from dataclasses import dataclass

from shardline.digests import digest_bytes, digest_of
from shardline.sources.pieces import Piece, SourceFile

PIECE_FILES = 2_048
PIECE_BYTES = 64 << 20


@dataclass(frozen=True)
class Group(Piece):
    """The files whose `paths` within `folder` have a hash that starts with the bits `prefix`."""

    paths: tuple[str, ...]
    folder: str
    prefix: str

    @property
    def name(self) -> str:
        return f"{self.folder} (part {self.prefix})" if self.prefix else self.folder

    @property
    def digest(self) -> str:
        return digest_of(self.format, self.paths, [file.digest for file in self.files])


def group_files(
    folder: str, files: Mapping[str, SourceFile], format: str, most_files: int | None = None
) -> list[Group]:
    """Groups of files that are given by their path within `folder`.

    A group that is too large is halved on the next bit of the hash, which moves no other file.
    """
    bits = {path: f"{int(digest_bytes(os.fsencode(path)), 16):0128b}" for path in files}

    def halve(paths: list[str], prefix: str) -> Iterator[Group]:
        size = sum(files[path].size for path in paths)
        if len(paths) > (most_files or PIECE_FILES) or (len(paths) > 1 and size > PIECE_BYTES):
            for longer in (f"{prefix}0", f"{prefix}1"):
                yield from halve([path for path in paths if bits[path].startswith(longer)], longer)
        elif paths:
            yield Group(tuple(map(files.__getitem__, paths)), format, tuple(paths), folder, prefix)

    return list(halve(sorted(files), ""))
