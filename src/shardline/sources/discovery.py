"""From a split's paths, globs and folders to its pieces."""

import glob
import os
from collections.abc import Callable, Iterator
from pathlib import Path, PurePath

from shardline.config.source import Source
from shardline.errors import ConfigError
from shardline.sources.digest_cache import content_digests
from shardline.sources.pieces import Piece, SourceFile
from shardline.sources.readers import READERS, format_of


def discover(root: Path, source: Source, split: str) -> list[Piece]:
    """The split's pieces: entries in the order given, each sorted by path, and no file twice."""
    where = f"source.splits.{split}"
    root = root.absolute()
    found: dict[str, Path] = {}
    try:
        for entry in source.splits[split]:
            for path in _expand(root, entry, where):
                found.setdefault(os.path.realpath(path), path)
        paths = list(found.values())
        names = [_portable(root, path) for path in paths]
        formats = [source.format or _known_format(name, where) for name in names]
        return [
            Piece((SourceFile(name, path.stat().st_size, digest),), format)
            for name, path, digest, format in zip(
                names, paths, content_digests(paths), formats, strict=True
            )
        ]
    except OSError as error:
        raise ConfigError(f"{where}: cannot read {error.filename}: {error.strerror}.") from None


def files_under(
    path: Path, skip: Callable[[str], bool], above: frozenset[Path] = frozenset()
) -> Iterator[Path]:
    """`path` if it is a file, else the files below it. Links are followed, but not in circles."""
    if path.is_file():
        yield path
    elif not path.is_dir():
        raise OSError(None, "it is a broken link, a pipe or a device", str(path))
    elif (real := path.resolve()) not in above:
        for child in path.iterdir():
            if not skip(child.name):
                yield from files_under(child, skip, above | {real})


def _expand(root: Path, entry: str, where: str) -> list[Path]:
    if "://" in entry:
        raise ConfigError(f"{where}: only local files can be read. Download them first.")
    pattern = os.path.expanduser(entry)  # noqa: PTH111 (Path raises on a name such as "~a.csv")
    if (root / pattern).exists():
        matches = [pattern]
    elif glob.escape(pattern) == pattern:
        raise ConfigError(f"{where}: {entry} does not exist. Relative paths start at {root}.")
    else:
        spelled_out = set(PurePath(pattern).parts)
        matches = [
            match
            for match in glob.glob(pattern, root_dir=root, recursive=True)  # noqa: PTH207
            if not any(_is_clutter(part) for part in set(PurePath(match).parts) - spelled_out)
        ]
    files = [file for match in matches for file in files_under(root / match, _is_clutter)]
    if not files:
        raise ConfigError(f"{where}: {entry} matches no files. Relative paths start at {root}.")
    return sorted(files, key=str)


def _is_clutter(name: str) -> bool:
    """Hidden files, and what Spark (_SUCCESS), Office, macOS and Windows leave beside data."""
    return (
        name.startswith((".", "~$"))
        or (name.startswith("_") and format_of(name) is None)
        or name in ("Thumbs.db", "desktop.ini")
    )


def _portable(root: Path, path: Path) -> str:
    inside = path.parts[: len(root.parts)] == root.parts
    return "/".join(path.parts[len(root.parts) :]) if inside else path.as_posix()


def _known_format(name: str, where: str) -> str:
    if format := format_of(name):
        return format
    raise ConfigError(
        f"{where}: the extension of {name} names no format. Set `source.format` to one of "
        f"{', '.join(READERS)}, or leave the file out with a glob such as *.csv."
    )
