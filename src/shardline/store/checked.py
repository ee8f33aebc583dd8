"""Checks a blob's file against its checksum, and remembers that for the life of the process."""

import os
import threading
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

from shardline.digests import digest_file
from shardline.errors import StoreError
from shardline.store.layout import hash_for
from shardline.store.shards import Blob

_sound: dict[str, tuple[int, ...]] = {}  # by name, since a `Path` would pin its copy in the cache
_turns: dict[str, threading.Lock] = {}
os.register_at_fork(after_in_child=_turns.clear)  # the threads that held them are not in the child


def checked_path(blob: Blob, local: Callable[[Blob], Path], *, is_copy: bool) -> Path:
    """`local(blob)`, which is read for this again only once it was replaced or written to."""
    with _turns.setdefault(blob.checksum, threading.Lock()):
        path = local(blob)
        try:
            with suppress(FileNotFoundError):  # another process is mending it
                stamp = _stamp(path, is_copy)
                if _sound.get(str(path)) == stamp or _checksum(path, blob) == blob.checksum:
                    _sound[str(path)] = stamp
                    return path
                if not is_copy:
                    raise _refusal(path, "is damaged")
                if _stamp(path, is_copy) == stamp:  # the fault is this machine's alone
                    path.unlink()
        except OSError as error:
            raise _refusal(path, f"cannot be read ({error.strerror})") from None
    return checked_path(blob, local, is_copy=is_copy)


def _checksum(path: Path, blob: Blob) -> str:
    return digest_file(path, hash_for(blob.path))


def _refusal(path: Path, problem: str) -> StoreError:
    return StoreError(
        f"{path} {problem}. Run `shardline verify CONFIG --repair`, then the pipeline again."
    )


def _stamp(path: Path, is_copy: bool) -> tuple[int, ...]:
    """The cache sets a copy's times at every use, so of a copy only a replacement shows."""
    status = path.stat()
    times = () if is_copy else (status.st_mtime_ns, status.st_ctime_ns)
    return status.st_dev, status.st_ino, status.st_size, *times
