"""The few file operations that a store needs, each of them atomic."""

import errno
import os
from collections.abc import Iterable, Iterator
from contextlib import AbstractContextManager, contextmanager, suppress
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path
from typing import Protocol

from shardline.digests import digest_file
from shardline.errors import StoreError
from shardline.store.layout import hash_for, scratch_path
from shardline.store.shards import Blob


@dataclass(frozen=True, slots=True)
class Entry:
    """A listed file. `modified` is in seconds since 1970, by the store's clock.

    Only an object in a bucket has an `etag`, which changes whenever its bytes do.
    """

    size: int
    modified: float
    etag: str = ""


class Files(Protocol):
    """Files by relative POSIX path. A reader sees a whole file or none."""

    def uri(self, path: str = "") -> str: ...

    def local(self, path: str) -> Path:
        """A path within the folder on this machine that holds fetched blobs and scratch files."""

    def fetch(self, blob: Blob) -> Path | None:
        """The blob on this machine, for as long as the `Path` object lives. None if it is lost."""

    def room(self) -> int | None:
        """How many bytes can be fetched at once, or None if fetching copies nothing."""

    def read(self, paths: Iterable[str]) -> list[bytes | None]:
        """Each file's content, or None where there is no file."""

    def sizes(self, paths: Iterable[str]) -> list[int | None]:
        """Each file's size, or None where there is no file."""

    def checksum(self, path: str) -> str | None:
        """The checksum of a file, read as a stream. None if it is gone or the disk fails on it."""

    def walk(self, folder: str) -> dict[str, Entry]:
        """Every file below `folder`."""

    def scratch(self, suffix: str = "") -> AbstractContextManager[Path]:
        """A path on this machine to write to. It is gone after the block."""

    def move_in(self, scratch: Path, path: str) -> None:
        """Give a scratch file its name, once its bytes are safe from a power cut."""

    def write(self, path: str, data: bytes) -> None: ...

    def create(self, path: str, data: bytes) -> bool:
        """Write the file unless it exists, and say whether this call wrote it."""

    def remove(self, paths: Iterable[str]) -> None: ...


# A feed with `window` opens each blob again and again, and a `Path` costs more than the opening.
_below = lru_cache(4096)(Path.joinpath)


class LocalFiles:
    """`Files` under a folder."""

    def __init__(self, root: Path) -> None:
        self.root = root

    def uri(self, path: str = "") -> str:
        return str(self.root / path)

    def local(self, path: str) -> Path:
        return _below(self.root, path)

    def fetch(self, blob: Blob) -> Path | None:
        return self.local(blob.path) if self._size(blob.path) == blob.size else None

    def room(self) -> int | None:
        return None

    def read(self, paths: Iterable[str]) -> list[bytes | None]:
        return [self._read(path) for path in paths]

    def sizes(self, paths: Iterable[str]) -> list[int | None]:
        return [self._size(path) for path in paths]

    def checksum(self, path: str) -> str | None:
        try:
            return digest_file(self.local(path), hash_for(path))
        except OSError as error:
            if error.errno in (errno.ENOENT, errno.EIO):
                return None
            raise StoreError(f"Cannot read from the store {self.root}: {error}.") from None

    def walk(self, folder: str) -> dict[str, Entry]:
        entries = {}
        for parent, _, names in os.walk(self.local(folder)):
            for file in (Path(parent, name) for name in names):
                with suppress(FileNotFoundError):
                    status = file.stat()
                    path = file.relative_to(self.root).as_posix()
                    entries[path] = Entry(status.st_size, status.st_mtime)
        return entries

    @contextmanager
    def scratch(self, suffix: str = "") -> Iterator[Path]:
        path = self.root / scratch_path(suffix)
        with self._writing():
            path.parent.mkdir(parents=True, exist_ok=True)
            try:
                yield path
            finally:
                path.unlink(missing_ok=True)

    def move_in(self, scratch: Path, path: str) -> None:
        os.utime(scratch)  # `gc` goes by its time, which a copy may have taken from its original
        with scratch.open("rb") as file:
            os.fsync(file.fileno())
        self._rename(scratch, path)

    def write(self, path: str, data: bytes) -> None:
        with self.scratch() as scratch:
            scratch.write_bytes(data)
            self._rename(scratch, path)

    def create(self, path: str, data: bytes) -> bool:
        with self.scratch() as scratch:
            scratch.write_bytes(data)
            try:
                self._prepare(path).hardlink_to(scratch)
            except FileExistsError:
                return False
        return True

    def remove(self, paths: Iterable[str]) -> None:
        with self._writing():
            for path in paths:
                self.local(path).unlink(missing_ok=True)
                if path.count("/") > 2:  # a folder this deep, as a model's, is the file's own
                    with suppress(OSError):
                        self.local(path).parent.rmdir()

    def _rename(self, scratch: Path, path: str) -> None:
        try:
            scratch.replace(self._prepare(path))
        except FileNotFoundError:  # another process removed the last file there, and the folder
            scratch.replace(self._prepare(path))

    def _prepare(self, path: str) -> Path:
        target = self.root / path
        target.parent.mkdir(parents=True, exist_ok=True)
        return target

    # A plan calls these for every shard, and a `Path` costs more than the system call.

    def _read(self, path: str) -> bytes | None:
        try:
            with open(f"{self.root}/{path}", "rb", buffering=0) as file:  # noqa: PTH123
                return file.readall()
        except (FileNotFoundError, NotADirectoryError):
            return None

    def _size(self, path: str) -> int | None:
        try:
            return os.stat(f"{self.root}/{path}").st_size  # noqa: PTH116
        except (FileNotFoundError, NotADirectoryError):
            return None

    @contextmanager
    def _writing(self) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            if error.errno in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG):
                raise StoreError(
                    f"The disk of the store {self.root} is full ({os.strerror(error.errno)}). "
                    "Finished shards are kept. Free some space, with `shardline gc` for one, "
                    "and run again."
                ) from None
            raise StoreError(f"Cannot write to the store {self.root}: {error}.") from None
