"""The files that a path, glob or folder stands for.

Paths are absolute, and plain text: with tens of thousands of files, `Path` objects cost seconds.
"""

import glob
import os
import re
from collections.abc import Callable, Iterator, Set
from functools import cache
from itertools import takewhile
from pathlib import Path, PurePath

from shardline.errors import ConfigError
from shardline.sources.readers import format_of, is_archive

_LEFT_BY_TOOLS = re.compile(
    r"_[A-Z_]+|_(common_)?metadata|_(committed|started)_\w+|.*_\$folder\$"
    r"|(_temporary|_logs|_spark_metadata|__MACOSX|__pycache__)/"
)


def expand(root: Path, entry: str, skipped: set[str]) -> list[str]:
    """The files of one entry, sorted by path. Its clutter is added to `skipped` instead."""
    if "://" in entry:
        raise ConfigError("only local files, s3://, gs:// and az:// can be read. Download them.")
    pattern = _pattern(entry)
    if (root / pattern).exists():
        matches = [pattern]
    elif is_literal(pattern):
        raise ConfigError(f"{entry} does not exist. Relative paths start at {root}.")
    else:
        spelled_out = set(pattern.split("/"))
        matches = []
        for match in glob.glob(pattern, root_dir=root, recursive=True):  # noqa: PTH207
            if clutter := clutter_in(match, spelled_out):
                skipped.add(_marked(root / clutter))
            else:
                matches.append(match)

    def skip(child: os.DirEntry[str]) -> bool:
        if found := is_clutter(child.name):
            skipped.add(_marked(Path(child)))
        return found

    @cache
    def absolute(folder: str) -> str:
        return os.path.join(root / folder, "")  # noqa: PTH118

    files: list[str] = []
    for folder, name in map(os.path.split, matches):
        path = absolute(folder) + name
        files += [path] if os.path.isfile(path) else files_under(Path(path), skip)  # noqa: PTH113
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
    path: Path, skip: Callable[[os.DirEntry[str]], bool], above: frozenset[Path] = frozenset()
) -> Iterator[str]:
    """`path` if it is a file, else the files below it. Links are followed, but not in circles."""
    if path.is_file():
        yield str(path)
    elif not path.is_dir():
        raise OSError(None, "it is a broken link, a pipe or a device", str(path))
    elif (real := path.resolve()) not in above:
        for child in list(os.scandir(path)):
            if skip(child):
                continue
            if child.is_file():
                yield child.path
            else:
                yield from files_under(Path(child), skip, above | {real})


def _marked(path: Path) -> str:
    """With a final slash if it is a folder."""
    return f"{path}/" if os.path.isdir(path) else str(path)  # noqa: PTH112 (Path can raise)


def _pattern(entry: str) -> str:
    return os.path.expanduser(entry)  # noqa: PTH111 (Path raises on a name such as "~a.csv")


def is_literal(pattern: str) -> bool:
    return glob.escape(pattern) == pattern


def clutter_in(path: str, spelled_out: Set[str] = frozenset()) -> str | None:
    """`path` up to its first name that is clutter, with the slash that follows it."""
    end = 0
    for name in path.split("/"):
        end += len(name) + 1
        if name not in spelled_out and is_clutter(name):
            return path[:end]
    return None


def may_be_data(clutter: str) -> bool:
    """Whether a skipped path is neither hidden nor the bookkeeping of a known tool."""
    name = clutter[clutter.rstrip("/").rfind("/") + 1 :]
    return name.startswith("_") and not _LEFT_BY_TOOLS.fullmatch(name)


def is_clutter(name: str) -> bool:
    """Hidden files, and what Spark (_SUCCESS), Office, macOS and Windows leave beside data.

    So are _name.tar and _name.wav, which have never stopped a folder of tables. `media_among`
    takes the latter back.
    """
    return (
        name.startswith((".", "~$"))
        or (name.startswith("_") and (format_of(name) in (None, "audio") or is_archive(name)))
        or name in ("Thumbs.db", "desktop.ini")
    )
