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

from shardline.digests import digest_file, finish, new_fast_hash, new_hash

# File systems round times, to two seconds at worst. A file changed more recently than this could
# change again under the same stamp, so its digest is not remembered.
SETTLE_NS = 2_000_000_000
LARGE_BYTES = 1 << 20
QUERY_PATHS = 500


class Stamp(NamedTuple):
    size: int
    mtime_ns: int
    ctime_ns: int
    inode: int

    @classmethod
    def of(cls, path: str) -> Self:
        status = os.stat(path)  # noqa: PTH116
        return cls(status.st_size, status.st_mtime_ns, status.st_ctime_ns, status.st_ino)

    @property
    def changed_ns(self) -> int:
        return max(self.mtime_ns, self.ctime_ns)


def content_digests(paths: Sequence[str], *, fast: bool = False) -> list[str]:
    """The digest of each file's present content: SHA-256, or BLAKE3. The paths are absolute."""
    table = "fast_files" if fast else "files"
    settled_before = time.time_ns() - SETTLE_NS
    stamps = {path: Stamp.of(path) for path in paths}
    known = _recall(table, stamps)
    fresh = {
        path: _digest(Path(path), stamp, fast, stamp.changed_ns < settled_before)
        for path, stamp in stamps.items()
        if path not in known
    }
    _remember(
        table,
        [
            (os.fsencode(path), repr(stamp), digest)
            for path, digest in fresh.items()
            if (stamp := Stamp.of(path)) == stamps[path] and stamp.changed_ns < settled_before
        ],
    )
    return [known.get(path) or fresh[path] for path in paths]


_unsettled: dict[tuple[Path, Stamp], tuple[str, str]] = {}


def _digest(path: Path, stamp: Stamp, fast: bool, is_settled: bool) -> str:
    """A large file that was just written is asked for again. BLAKE3 then shows it is the same."""
    if fast:
        return digest_file(path, new_fast_hash)
    if (known := _unsettled.get((path, stamp))) and known[0] == digest_file(path, new_fast_hash):
        return known[1]
    if is_settled or stamp.size < LARGE_BYTES:
        return digest_file(path)
    states = new_fast_hash(), new_hash()
    with path.open("rb") as file:
        while data := file.read(LARGE_BYTES):
            for state in states:
                state.update(data)
    _unsettled[path, stamp] = known = finish(states[0]), finish(states[1])
    return known[1]


# A cache that is read-only, locked or damaged costs time and nothing else.
_UNUSABLE = (sqlite3.Error, OSError)


def _recall(table: str, stamps: dict[str, Stamp]) -> dict[str, str]:
    known, paths = {}, {os.fsencode(path): path for path in stamps}
    names = list(paths)
    with suppress(*_UNUSABLE), _transaction(table) as database:
        for start in range(0, len(names), QUERY_PATHS):
            some = names[start : start + QUERY_PATHS]
            query = f"SELECT * FROM {table} WHERE path IN ({','.join('?' * len(some))})"
            for name, stamp, digest in database.execute(query, some):
                if stamp == repr(stamps[paths[name]]):
                    known[paths[name]] = digest
    return known


def _remember(table: str, entries: list[tuple[bytes, str, str]]) -> None:
    if entries:
        with suppress(*_UNUSABLE), _transaction(table) as database:
            database.executemany(f"INSERT OR REPLACE INTO {table} VALUES (?, ?, ?)", entries)


@contextmanager
def _transaction(table: str) -> Iterator[sqlite3.Connection]:
    folder = platformdirs.user_cache_path("shardline", ensure_exists=True)
    with closing(sqlite3.connect(folder / "digests.sqlite")) as database, database:
        database.execute(f"CREATE TABLE IF NOT EXISTS {table} (path PRIMARY KEY, stamp, digest)")
        database.execute("BEGIN")
        yield database
