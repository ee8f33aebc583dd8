"""Which of an entry's files are media: images, audio or any files, of which each is one row."""

from collections import Counter
from collections.abc import Mapping, Sequence
from pathlib import Path

from shardline.config.source import Source
from shardline.errors import ConfigError
from shardline.sources.finding.groups import group_files
from shardline.sources.finding.listing import may_be_data
from shardline.sources.pieces import COMPRESSIONS, Piece, SourceFile, extension_of
from shardline.sources.readers import MEDIA, READERS, format_of

SHARD_FILES = 256
MAX_FILE_BYTES = 2_000_000_000  # An Arrow value holds less than 2 GiB.


def medium_of(paths: Sequence[str], given: str | None) -> str | None:
    """The medium that `format` names, or without it the one that most of the files are of."""
    if given is None and paths:
        [(commonest, count)] = Counter(map(format_of, paths)).most_common(1)
        given = commonest if count > len(paths) / 2 else None
    return given if given in MEDIA else None


def media_among(entry: str, paths: Sequence[str], clutter: set[str], medium: str) -> list[str]:
    """The files of this medium. One that was skipped only for its _ is taken from `clutter`."""
    doubtful = sorted(path for path in clutter if may_be_data(path) and not path.endswith("/"))
    found = [*paths, *doubtful]
    if extensions := READERS[medium].extensions:
        found = [path for path in found if format_of(path) == medium]
        if not found:
            raise ConfigError(f"{entry} holds no {medium}: {', '.join(extensions)}.")
        if packed := [Path(path).name for path in found if extension_of(path) in COMPRESSIONS]:
            raise ConfigError(f"the {MEDIA[medium]} {packed[0]} is compressed. Unpack it first.")
    clutter.difference_update(found)
    return found


def media_pieces(
    folder: str, files: Mapping[str, SourceFile], medium: str, source: Source
) -> list[Piece]:
    """Groups of at most one shard. Those of images keep the size that stores already hold."""
    if large := [file.path for file in files.values() if file.size > MAX_FILE_BYTES]:
        raise ConfigError(f"{large[0]} is over the 2 GB that a row holds. Cut it, or leave it out.")
    most = None if medium == "images" else min(SHARD_FILES, source.shard_rows)
    return [*group_files(folder, files, medium, most)]
