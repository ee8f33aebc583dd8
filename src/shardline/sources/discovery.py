"""From a split's paths, globs and folders to its pieces."""

import os
from collections import Counter
from pathlib import Path

from shardline.config.source import Source
from shardline.errors import ConfigError
from shardline.sources.digest_cache import content_digests
from shardline.sources.image_folders import IMAGES, group_images
from shardline.sources.listing import expand, folder_of
from shardline.sources.pieces import COMPRESSIONS, Piece, SourceFile, extension_of
from shardline.sources.readers import READERS, format_of


def discover(root: Path, source: Source, split: str) -> list[Piece]:
    """The pieces of the split's files: entries in the order given, and no file twice."""
    root = root.absolute()
    try:
        return _pieces(root, source, split)
    except ConfigError as error:
        raise ConfigError(f"source.splits.{split}: {error}") from None
    except OSError as error:
        raise ConfigError(
            f"source.splits.{split}: cannot read {error.filename}: {error.strerror}."
        ) from None


def _pieces(root: Path, source: Source, split: str) -> list[Piece]:
    entries = source.paths(split)
    formats: dict[str, str] = {}
    for entry in entries:
        formats |= _formats(entry, expand(root, entry, split), source.format)
    files = _files(root, _once_each(list(formats)))
    kinds = {formats[path] for path in files}
    if IMAGES not in kinds:
        return [Piece((file,), formats[path]) for path, file in files.items()]
    if len(kinds) > 1:
        raise ConfigError(f"a split holds either images or {min(kinds - {IMAGES})}, and not both.")
    folder = os.path.commonpath([folder_of(root, entry) for entry in entries])
    within = {path.removeprefix(folder).lstrip("/"): file for path, file in files.items()}
    return group_images(_portable(root, folder), within)


def _formats(entry: str, paths: list[str], given: str | None) -> dict[str, str]:
    """The format of each file that is to be read. What strays among images is left out."""
    if given not in (None, IMAGES):
        return dict.fromkeys(paths, given)
    named = {path: format_of(path) for path in paths}
    counts = Counter(named.values())
    if given == IMAGES or counts[IMAGES] > len(paths) / 2:
        return dict.fromkeys(_images(entry, [p for p in paths if named[p] == IMAGES]), IMAGES)
    # A plot or a README beside tables is no more data than a file of an unknown kind.
    for odd in (IMAGES, None, "text"):
        if counts[odd] and (odd is None or len(counts) > 1):
            path = next(path for path in paths if named[path] == odd)
            problem = "is of another kind than the rest" if odd else "has no known extension"
            raise ConfigError(
                f"{Path(path).name} in {entry} {problem}. Set `source.format` to one of "
                f"{', '.join(READERS)}, or leave the file out with a glob such as *.csv."
            )
    return {path: format for path, format in named.items() if format}


def _images(entry: str, paths: list[str]) -> list[str]:
    if not paths:
        raise ConfigError(f"{entry} holds no images: {', '.join(READERS[IMAGES].extensions)}.")
    if packed := [path for path in paths if extension_of(path) in COMPRESSIONS]:
        raise ConfigError(f"the image {Path(packed[0]).name} is compressed. Unpack it first.")
    return paths


def _once_each(paths: list[str]) -> list[str]:
    """The first path to each file, however it is linked."""
    folders = {folder: os.path.realpath(folder) for folder in set(map(os.path.dirname, paths))}
    first: dict[str, str] = {}
    for path in paths:
        folder, name = os.path.split(path)
        real = f"{folders[folder]}/{name}"
        first.setdefault(os.path.realpath(real) if os.path.islink(real) else real, path)  # noqa: PTH114
    return list(first.values())


def _files(root: Path, paths: list[str]) -> dict[str, SourceFile]:
    return {
        path: SourceFile(
            _portable(root, path),
            os.path.getsize(path),  # noqa: PTH202
            digest,
            COMPRESSIONS.get(extension_of(path)),
        )
        for path, digest in zip(paths, content_digests(paths), strict=True)
    }


def _portable(root: Path, path: str) -> str:
    return "." if path == str(root) else path.removeprefix(f"{root}/")
