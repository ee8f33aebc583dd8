"""Many small files of rows as a few pieces, cut so that one more file disturbs only its own.

Unlike a group of images, a series keeps its files in order, and each is read as it would be alone.
"""

import os
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import accumulate, groupby
from pathlib import Path

import numpy as np

from shardline.config.source import Source
from shardline.digests import digest_bytes, digest_of, fast_digest
from shardline.sources.opening import read_whole
from shardline.sources.pieces import Piece, SourceFile
from shardline.store.backends.bucket import Bucket, ChangedError
from shardline.store.series import series_name

TINY_BYTES = 2 << 10
SMALL_BYTES = 128 << 10
FEW_FILES = 128  # each keep their own shards
MANY_FILES = 1_000  # are worth a warning

SERIES_FILES = 1_024
SERIES_BYTES = 8 << 20
ROW_BYTES = 64  # a guess, by which most series fit in one shard


@dataclass(frozen=True)
class Series(Piece):
    """Small files of one format and one place, which follow each other in their split."""

    members: tuple[Piece, ...]

    def __hash__(self) -> int:
        return hash(self.members[0])

    @property
    def name(self) -> str:
        return series_name(self.members[0].name, self.members[-1].name)

    @cached_property
    def digest(self) -> str:
        return digest_of("series", [member.digest for member in self.members])

    def loaded(self, root: Path) -> Sequence[Piece]:
        """The members with their content. One that has changed is left for its reader to report."""
        try:
            contents = read_whole(root, self.files)
        except (OSError, ChangedError):
            return self.members
        return [
            replace(member, files=(replace(file, content=content), *member.files[1:]))
            if file.etag or fast_digest(content) == file.digest
            else member
            for member, file, content in zip(self.members, self.files, contents, strict=True)
        ]


def in_series(pieces: Sequence[Piece], source: Source) -> list[Piece]:
    """A split's pieces, of which the small ones are joined if they are many."""
    if source.cuts != "content" or sum(map(_is_small, pieces)) <= FEW_FILES:
        return list(pieces)
    most_bytes = min(source.shard_rows * ROW_BYTES, SERIES_BYTES)
    return [
        piece
        for kind, alike in groupby(pieces, _kind)
        for piece in (_cut(list(alike), most_bytes) if kind else alike)
    ]


def many_small_files(pieces: Sequence[Piece], source: Source) -> list[str]:
    """A warning, if the split has so many small files that `cuts: content` would speed it up."""
    if source.cuts == "content" or (count := sum(map(_is_small, pieces))) < MANY_FILES:
        return []
    return [
        f"{count:,} small files each make a shard of their own, which slows every stage and "
        "takes more disk. With `source.cuts: content` they share shards, and a changed file "
        "redoes only its own. Setting it rebuilds the source once."
    ]


def is_tiny(piece: Piece) -> bool:
    """Whether Python parses a member of a series in less time than Arrow takes to start."""
    file = piece.files[0]
    return file.content is not None and file.size <= TINY_BYTES and not file.compression


def _is_small(piece: Piece) -> bool:
    return type(piece) is Piece and piece.files[0].size <= SMALL_BYTES and not piece.only_start


def _kind(piece: Piece) -> tuple[str, Bucket | None] | None:
    """What the members of a series have in common."""
    if not _is_small(piece):
        return None
    file = piece.files[0]
    return piece.format, Bucket.split(file.path)[0] if file.etag else None


def _cut(pieces: list[Piece], most_bytes: int) -> Iterator[Piece]:
    """Cut a stretch that is too large before its lowest-ranked file, until all stretches fit.

    A file that is added or removed is seldom that one, so the other cuts stay where they were.
    """
    files = [piece.files[0] for piece in pieces]
    ranks, before = _ranks(files), [0, *accumulate(file.size for file in files)]
    stretches = [(0, len(pieces))]
    while stretches:
        start, stop = stretches.pop()
        if stop - start == 1:
            yield pieces[start]
        elif stop - start > SERIES_FILES or before[stop] - before[start] > most_bytes:
            cut = start + 1 + int(ranks[start + 1 : stop].argmin())
            stretches += [(cut, stop), (start, cut)]
        else:
            yield Series(tuple(files[start:stop]), pieces[0].format, tuple(pieces[start:stop]))


def _ranks(files: list[SourceFile]) -> np.ndarray:
    """Hashes of the names. A folder counts only where names repeat, so that it can be moved."""
    names = [file.path.rpartition("/")[2] for file in files]
    counts = Counter(names)
    distinct = (n if counts[n] == 1 else file.path for n, file in zip(names, files, strict=True))
    return np.array([int(digest_bytes(os.fsencode(name))[:15], 16) for name in distinct])
