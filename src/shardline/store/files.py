"""The few file operations that a store needs, each of them atomic."""

import errno
import os
import uuid
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from shardline.errors import StoreError

SCRATCH = "tmp"


class LocalFiles:
    """Files under a folder, by relative POSIX path. A reader sees a whole file or none."""

    def __init__(self, root: Path) -> None:
        self.root = root

    def uri(self, path: str = "") -> str:
        return str(self.root / path)

    def local(self, path: str) -> Path:
        return self.root / path

    def read(self, paths: Iterable[str]) -> list[bytes | None]:
        """Each file's content, or None where there is no file."""
        return [self._read(path) for path in paths]

    def sizes(self, paths: Iterable[str]) -> list[int | None]:
        """Each file's size, or None where there is no file."""
        return [self._size(path) for path in paths]

    def walk(self, folder: str) -> dict[str, int]:
        """The size of every file below `folder`."""
        files = (file for file in self.local(folder).rglob("*") if file.is_file())
        sizes = (
            (path := file.relative_to(self.root).as_posix(), self._size(path)) for file in files
        )
        return {path: size for path, size in sizes if size is not None}

    @contextmanager
    def scratch(self, suffix: str = "") -> Iterator[Path]:
        """A path to write to, on the store's own disk. It is gone after the block."""
        path = self.root / SCRATCH / f"{uuid.uuid4().hex}{suffix}"
        with self._writing():
            path.parent.mkdir(parents=True, exist_ok=True)
            try:
                yield path
            finally:
                path.unlink(missing_ok=True)

    def move_in(self, scratch: Path, path: str) -> None:
        """Give a scratch file its name, once its bytes are safe from a power cut."""
        with scratch.open("rb") as file:
            os.fsync(file.fileno())
        scratch.replace(self._prepare(path))

    def write(self, path: str, data: bytes) -> None:
        with self.scratch() as scratch:
            scratch.write_bytes(data)
            scratch.replace(self._prepare(path))

    def create(self, path: str, data: bytes) -> bool:
        """Write the file unless it exists, and say whether this call wrote it."""
        with self.scratch() as scratch:
            scratch.write_bytes(data)
            try:
                self._prepare(path).hardlink_to(scratch)
            except FileExistsError:
                return False
        return True

    def remove(self, paths: Iterable[str]) -> None:
        for path in paths:
            self.local(path).unlink(missing_ok=True)

    def _prepare(self, path: str) -> Path:
        target = self.root / path
        target.parent.mkdir(parents=True, exist_ok=True)
        return target

    def _read(self, path: str) -> bytes | None:
        with suppress(FileNotFoundError, NotADirectoryError):
            return self.local(path).read_bytes()
        return None

    def _size(self, path: str) -> int | None:
        with suppress(FileNotFoundError, NotADirectoryError):
            return self.local(path).stat().st_size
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
