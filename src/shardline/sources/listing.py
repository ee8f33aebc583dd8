"""The files that a path, glob or folder stands for.

Paths are absolute, and plain text: with tens of thousands of files, `Path` objects cost seconds.
"""

import glob
import os
from collections.abc import Callable, Iterator
from itertools import takewhile
from pathlib import Path, PurePath

from shardline.errors import ConfigError
from shardline.sources.readers import format_of


def expand(root: Path, entry: str) -> list[str]:
    """The files of one entry, sorted by path and without clutter."""
    if "://" in entry:
        raise ConfigError("only local files and s3:// can be read. Download them first.")
    pattern = _pattern(entry)
    if (root / pattern).exists():
        matches = [pattern]
    elif is_literal(pattern):
        raise ConfigError(f"{entry} does not exist. Relative paths start at {root}.")
    else:
        spelled_out = set(pattern.split("/"))
        matches = [
            match
            for match in glob.glob(pattern, root_dir=root, recursive=True)  # noqa: PTH207
            if not any(map(is_clutter, set(match.split("/")) - spelled_out))
        ]
    files = [file for match in matches for file in files_under(root / match, is_clutter)]
    if not files:
        raise ConfigError(f"{entry} matches no files. Relative paths start at {root}.")
    return sorted(set(files))


def locate(root: Path, entry: str) -> Path:
    return root / _pattern(entry)


def folder_of(root: Path, entry: str) -> Path:
    """The deepest folder that an entry spells out."""
    path = locate(root, entry)
    if not path.exists():
        return root.joinpath(*takewhile(is_literal, PurePath(_pattern(entry)).parts))
    return path if path.is_dir() else path.parent


def files_under(
    path: Path, skip: Callable[[str], bool], above: frozenset[Path] = frozenset()
) -> Iterator[str]:
    """`path` if it is a file, else the files below it. Links are followed, but not in circles."""
    if path.is_file():
        yield str(path)
    elif not path.is_dir():
        raise OSError(None, "it is a broken link, a pipe or a device", str(path))
    elif (real := path.resolve()) not in above:
        for child in list(os.scandir(path)):
            if skip(child.name):
                continue
            if child.is_file():
                yield child.path
            else:
                yield from files_under(Path(child), skip, above | {real})


def _pattern(entry: str) -> str:
    return os.path.expanduser(entry)  # noqa: PTH111 (Path raises on a name such as "~a.csv")


def is_literal(pattern: str) -> bool:
    return glob.escape(pattern) == pattern


def is_clutter(name: str) -> bool:
    """Hidden files, and what Spark (_SUCCESS), Office, macOS and Windows leave beside data."""
    return (
        name.startswith((".", "~$"))
        or (name.startswith("_") and format_of(name) is None)
        or name in ("Thumbs.db", "desktop.ini")
    )
