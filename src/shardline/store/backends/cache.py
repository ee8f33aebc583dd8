"""Copies of remote blobs on this machine's disk, shared by its processes and bounded in size."""

import fcntl
import os
import re
import time
import uuid
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import BinaryIO, Self

from shardline import digests
from shardline.errors import ConfigError, StoreError
from shardline.store.backends.pins import Pins
from shardline.store.layout import HASH, hash_for
from shardline.store.shards import Blob

FOLDER_VARIABLE, LIMIT_VARIABLE = "SHARDLINE_CACHE_DIR", "SHARDLINE_CACHE_BYTES"
DEFAULT_LIMIT = 20 << 30
SLACK = 0.1  # freed beyond need, so that a full cache is not listed for every download
WAIT_SECONDS = 5  # for readers to let go, when they hold all that could make room
ABANDONED_SECONDS = 24 * 60 * 60

_COPY = re.compile(rf"(?P<checksum>{HASH})[\w.]*")
_SCRATCH = re.compile(rf"scratch-{HASH}[\w.]*")


@dataclass(frozen=True)
class Cache:
    """The copies in `folder`, with those under way, never take more than `limit` bytes.

    The least recently used go first. Files that the cache did not name are left alone.
    """

    folder: Path
    limit: int

    @classmethod
    def here(cls) -> Self:
        """The cache that the environment names."""
        import platformdirs

        folder = os.environ.get(FOLDER_VARIABLE) or platformdirs.user_cache_path("shardline")
        limit = os.environ.get(LIMIT_VARIABLE) or str(DEFAULT_LIMIT)
        if not limit.isdecimal():
            raise ConfigError(f"{LIMIT_VARIABLE} is {limit!r}. Give a whole number of bytes.")
        return cls(Path(folder).expanduser().resolve() / "copies", int(limit))

    def get(self, blob: Blob, content: Iterable[bytes], uri: str) -> Path:
        """A checked copy, which stays for as long as the `Path` object that is returned lives.

        `content` is read only if there is no copy, and by one of the processes that want it.
        """
        name = blob.checksum + Path(blob.path).suffix
        with self._reporting():
            with self._locked():
                path = self._pins.pin(blob.checksum, self.folder / name)
            if not _is_whole(path, blob):
                self._download(blob, content, uri, path)
            os.utime(path, ns=(time.time_ns(),) * 2)
            return path

    @contextmanager
    def scratch(self, suffix: str) -> Iterator[Path]:
        """A path to write to, outside the bound. It is gone after the block."""
        path = self.folder / f"scratch-{uuid.uuid4().hex}{suffix}"
        with self._reporting():
            self.folder.mkdir(0o700, parents=True, exist_ok=True)
            try:
                yield path
            finally:
                path.unlink(missing_ok=True)

    def _download(self, blob: Blob, content: Iterable[bytes], uri: str, path: Path) -> None:
        part = Path(f"{path}.part")
        self._reserve(blob, path, part)
        try:
            file = part.open("r+b")
        except FileNotFoundError:  # another reader has finished it
            return
        with file, _exclusive(file):
            if _is_whole(path, blob):
                return
            if _fill(file, content, blob) != blob.checksum:
                raise StoreError(f"{uri} is damaged. Run `shardline verify --repair`.")
            with self._locked():
                part.replace(path)

    def _reserve(self, blob: Blob, path: Path, part: Path) -> None:
        """See that `part` has the blob's size and counts against the limit, or `path` is whole."""
        deadline = time.monotonic() + (WAIT_SECONDS if blob.size <= self.limit else 0)
        while True:
            with self._locked():
                if _is_whole(path, blob) or _is_whole(part, blob):
                    return
                if self._claim(blob.size):
                    with part.open("wb") as file:
                        file.truncate(blob.size)
                    return
            if time.monotonic() >= deadline:
                raise StoreError(
                    f"The cache {self.folder} holds {self.limit:,} bytes, and has no room for "
                    f"{blob.size:,} beside the files in use. Raise {LIMIT_VARIABLE}, or lower a "
                    "feed's `shards_at_once`."
                )
            time.sleep(0.05)

    def _claim(self, size: int) -> bool:
        """Add to the tally, if there is room. It may be too high, and is then counted anew."""
        if size > self.limit:
            return False
        tally, used = self.folder / "tally", self.limit + 1
        with suppress(FileNotFoundError, ValueError):
            used = int(tally.read_bytes())
        if used + size > self.limit:
            used = self._evict(self.limit - size)
        fits = used + size <= self.limit
        tally.write_text(str(used + size if fits else used))
        return fits

    def _evict(self, most: int) -> int:
        """Remove copies if they take over `most` bytes, and say how many they take then."""
        copies, abandoned = [], time.time() - ABANDONED_SECONDS
        for file in self.folder.iterdir():
            with suppress(FileNotFoundError):
                status = file.stat()
                if named := _COPY.fullmatch(file.name):
                    copies.append((status.st_mtime_ns, status.st_size, named["checksum"], file))
                elif _SCRATCH.fullmatch(file.name) and status.st_mtime < abandoned:
                    file.unlink()
        used = sum(size for _, size, _, _ in copies)
        goal = most if used <= most else most * (1 - SLACK)
        for _, size, checksum, file in sorted(copies):
            if used > goal and not self._pins.is_pinned(checksum):
                file.unlink()
                used -= size
        return used

    @property
    def _pins(self) -> Pins:
        return _pins_of(self.folder, os.getpid())

    @contextmanager
    def _locked(self) -> Iterator[None]:
        """Keeps out other threads and processes."""
        self.folder.mkdir(0o700, parents=True, exist_ok=True)
        with (self.folder / "lock").open("ab") as file, _exclusive(file):
            yield

    @contextmanager
    def _reporting(self) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            raise StoreError(
                f"Cannot write to the cache {self.folder}: {error.strerror or error}. Set "
                f"{FOLDER_VARIABLE} to another folder, or lower {LIMIT_VARIABLE}."
            ) from None


@contextmanager
def _exclusive(file: BinaryIO) -> Iterator[None]:
    fcntl.flock(file, fcntl.LOCK_EX)
    try:
        yield
    finally:
        fcntl.flock(file, fcntl.LOCK_UN)  # closing is not enough after a fork


@cache
def _pins_of(folder: Path, pid: int) -> Pins:
    return Pins(folder / "pins")


def _is_whole(path: Path, blob: Blob) -> bool:
    with suppress(FileNotFoundError):
        return path.stat().st_size == blob.size
    return False


def _fill(file: BinaryIO, content: Iterable[bytes], blob: Blob) -> str | None:
    """Write `content` safely to disk and give its checksum, unless it is too long for `blob`."""
    state = hash_for(blob.path)()
    for chunk in content:
        if file.tell() + len(chunk) > blob.size:
            return None
        state.update(chunk)
        file.write(chunk)
    file.flush()
    os.fsync(file.fileno())
    return digests.finish(state)
