"""Which of a cache's files have a reader, in any process.

A pin is a shared lock on one byte of one file. So any number of them take one descriptor, and they
end with their process, however it ends.
"""

import fcntl
import os
import threading
import weakref
from collections import Counter
from pathlib import Path, PosixPath


class _PinningPath(PosixPath):
    """Unlike its base, it can be referred to weakly."""


class Pins:
    """A process needs just one for a file, since closing any copy would drop all its locks.

    `pin` and `is_pinned` are called under the cache's lock.
    """

    def __init__(self, file: Path) -> None:
        self._descriptor = os.open(file, os.O_RDWR | os.O_CREAT, 0o600)
        self._pid = os.getpid()
        self._counts: Counter[int] = Counter()
        self._lock = threading.RLock()  # the garbage collector can unpin at any moment

    def pin(self, checksum: str, path: Path) -> Path:
        """A copy of `path`, for whose lifetime the checksum is pinned."""
        byte, pinning = _byte_of(checksum), _PinningPath(path)
        with self._lock:
            self._counts[byte] += 1
            fcntl.lockf(self._descriptor, fcntl.LOCK_SH, 1, byte)
        weakref.finalize(pinning, self._unpin, byte)
        return pinning

    def is_pinned(self, checksum: str) -> bool:
        byte = _byte_of(checksum)
        with self._lock:
            if self._counts[byte]:
                return True
            try:
                fcntl.lockf(self._descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB, 1, byte)
            except (BlockingIOError, PermissionError):
                return True
            fcntl.lockf(self._descriptor, fcntl.LOCK_UN, 1, byte)
        return False

    def _unpin(self, byte: int) -> None:
        if self._pid != os.getpid():  # a forked child inherits the paths, and not their locks
            return
        with self._lock:
            self._counts[byte] -= 1
            if not self._counts[byte]:
                del self._counts[byte]
                fcntl.lockf(self._descriptor, fcntl.LOCK_UN, 1, byte)


def _byte_of(checksum: str) -> int:
    return int(checksum[:15], 16)
