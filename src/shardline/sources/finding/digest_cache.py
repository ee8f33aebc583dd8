"""Digests of files, remembered per user so that an unchanged file is read once.

An entry holds while the file's stamp does. The stamp includes the change time, which no ordinary
program can set, so an edit that restores size and modification time is still noticed.
"""

import os
import sqlite3
import time
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager, suppress
from pathlib import Path
from typing import NamedTuple, Self

import platformdirs

from shardline.digests import digest_file

# File systems round times, to two seconds at worst. A file changed more recently than this could
# change again under the same stamp, so its digest is not remembered.
SETTLE_NS = 2_000_000_000


class Stamp(NamedTuple):
    size: int
    mtime_ns: int
    ctime_ns: int
    inode: int

    @classmethod
    def of(cls, path: str) -> Self:
        status = os.stat(path)  # noqa: PTH116
        return cls(status.st_size, status.st_mtime_ns, status.st_ctime_ns, status.st_ino)


def content_digests(paths: Sequence[str]) -> list[str]:
    """The digest of each file's present content. The paths are absolute."""
    settled_before = time.time_ns() - SETTLE_NS
    stamps = {path: Stamp.of(path) for path in paths}
    known = _recall(stamps)
    fresh = {path: digest_file(Path(path)) for path in stamps if path not in known}
    _remember(
        [
            (os.fsencode(path), repr(stamp), digest)
            for path, digest in fresh.items()
            if (stamp := Stamp.of(path)) == stamps[path]
            and max(stamp.mtime_ns, stamp.ctime_ns) < settled_before
        ]
    )
    return [known.get(path) or fresh[path] for path in paths]


# A cache that is read-only, locked or damaged costs time and nothing else.
_UNUSABLE = (sqlite3.Error, OSError)


def _recall(stamps: dict[str, Stamp]) -> dict[str, str]:
    query = "SELECT digest FROM files WHERE path = ? AND stamp = ?"
    known = {}
    with suppress(*_UNUSABLE), _transaction() as database:
        for path, stamp in stamps.items():
            if row := database.execute(query, (os.fsencode(path), repr(stamp))).fetchone():
                known[path] = row[0]
    return known


def _remember(entries: list[tuple[bytes, str, str]]) -> None:
    if entries:
        with suppress(*_UNUSABLE), _transaction() as database:
            database.executemany("INSERT OR REPLACE INTO files VALUES (?, ?, ?)", entries)


@contextmanager
def _transaction() -> Iterator[sqlite3.Connection]:
    folder = platformdirs.user_cache_path("shardline", ensure_exists=True)
    with closing(sqlite3.connect(folder / "digests.sqlite")) as database, database:
        database.execute("CREATE TABLE IF NOT EXISTS files (path PRIMARY KEY, stamp, digest)")
        database.execute("BEGIN")
        yield database
