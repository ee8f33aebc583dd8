"""The members of a tar file, read straight through and up to its last byte.

`tarfile` takes a missing or damaged header for the end of the archive. So its last read is checked
here: a whole archive ends in a block of zeros.
"""

import io
import tarfile
from collections.abc import Callable, Iterator
from functools import partial
from typing import IO, NamedTuple, cast

MAX_MEMBER_BYTES = 2**30

_END = bytes(tarfile.BLOCKSIZE)
_SKIP_BYTES = 2**20


class Member(NamedTuple):
    """`read` gives its content, until the next member is asked for."""

    info: tarfile.TarInfo
    read: Callable[[], bytes]


def members(stream: io.BufferedReader) -> Iterator[Member]:
    """All but folders, also of archives that `cat` has joined. Raises OSError at any damage."""
    tape = _Tape(stream)
    try:
        while stream.peek(1):
            with tarfile.TarFile(fileobj=cast(IO[bytes], tape), encoding="utf-8") as archive:
                while info := archive.next():
                    archive.members.clear()  # type: ignore[attr-defined]
                    if not info.isdir():
                        yield Member(info, partial(_content, archive, info))
            tape.pass_the_end()
    except tarfile.TarError as error:
        raise OSError(f"{error}, at byte {tape.tell():,} of the tar") from None


def _content(archive: tarfile.TarFile, info: tarfile.TarInfo) -> bytes:
    _check_size(info.size, info.name)
    try:
        return cast(IO[bytes], archive.extractfile(info)).read(info.size)
    except tarfile.ReadError:
        raise OSError(f"it is cut short in {info.name}") from None


def _check_size(size: int, name: str) -> None:
    if not 0 <= size <= MAX_MEMBER_BYTES:
        raise OSError(f"{name} is larger than the limit of {MAX_MEMBER_BYTES:,} bytes")


class _Tape:
    """A stream as the file that `tarfile` wants. It only moves forwards."""

    def __init__(self, stream: io.BufferedReader) -> None:
        self._stream = stream
        self._position = 0
        self._last = b""

    def read(self, size: int) -> bytes:
        _check_size(size, "a header")
        self._last = self._stream.read(size)
        self._position += len(self._last)
        return self._last

    def tell(self) -> int:
        return self._position

    def seekable(self) -> bool:
        return True

    def seek(self, position: int) -> None:
        if position < self._position:
            raise tarfile.ReadError("a header is damaged")
        while position > self._position and self.read(min(position - self._position, _SKIP_BYTES)):
            pass

    def pass_the_end(self) -> None:
        """Move past the zeros that close an archive, which `tarfile` has begun to read."""
        if len(self._last) < len(_END):
            raise tarfile.ReadError("it is cut short")
        if self._last != _END:
            raise tarfile.ReadError("a header is damaged")
        while (ahead := self._stream.peek(1)).startswith(b"\0"):
            self.read(len(ahead) - len(ahead.lstrip(b"\0")))
