"""Keeps a version from `gc` for as long as anything can read it.

The claim hangs on the reader's `Store`, which its feeds and their iterators hold too. It is a lease
that names the manifest, one for each version and process. A reader never waits for `gc`: one that
opens a version as it is being removed gets the error of any reader that could not claim.
"""

import os
import threading
from collections.abc import Iterable
from contextlib import suppress
from multiprocessing.util import Finalize
from pathlib import Path
from weakref import WeakValueDictionary

from shardline.errors import StoreError
from shardline.store.backends.files import Files
from shardline.store.layout import MARKER
from shardline.store.leases import HEARTBEAT_SECONDS, READER_PATIENCE, new_lease
from shardline.store.shards import Blob
from shardline.store.store import Store

FAREWELL_SECONDS = 2  # a lease that takes longer to remove is left to fall silent


class HeldStore(Store):
    """While it lives, `gc` keeps `paths` and all that they need, if the store can be written to.

    A copy claims for its own process: as it is unpickled, or after a fork at its first read.
    """

    def __init__(self, uri: str, paths: Iterable[str]) -> None:
        super().__init__(uri)
        self._paths: frozenset[str] = frozenset()
        self.hold(paths)

    def __reduce__(self) -> tuple[type, tuple[str, frozenset[str]]]:
        return HeldStore, (self.uri, self._paths)

    def hold(self, paths: Iterable[str]) -> None:
        """Claim these as well."""
        self._paths = self._paths.union(paths)
        key = os.getpid(), self.uri, self._paths
        self._hold = _holds.get(key) or _holds.setdefault(key, _Hold(self.files, self._paths))

    def local(self, blob: Blob) -> Path:
        if self._hold.pid != os.getpid():
            self.hold(())
        return super().local(blob)


class _Hold:
    """A lease that a thread renews, until this object is dropped or its process ends."""

    def __init__(self, files: Files, paths: frozenset[str]) -> None:
        self.pid = os.getpid()
        lease = files, new_lease("read"), "\n".join(sorted(paths)).encode()
        if _write(*lease):
            held = threading.Lock()  # unlike an event, it can be released from a finalizer
            held.acquire()
            heart = threading.Thread(target=_beat, args=(held, *lease), name="lease", daemon=True)
            heart.start()
            # Unlike `weakref.finalize`, it runs as a forked worker ends, and only in this process.
            Finalize(self, _let_go, (held, heart), exitpriority=0)


_holds: WeakValueDictionary[tuple[int, str, frozenset[str]], _Hold] = WeakValueDictionary()


def _write(files: Files, path: str, claim: bytes) -> bool:
    """Whether it was written. A store that was deleted is not made anew."""
    with suppress(StoreError, OSError):
        if files.sizes([MARKER]) != [None]:
            files.write(path, claim)
            return True
    return False


def _beat(held: threading.Lock, files: Files, path: str, claim: bytes) -> None:
    while not held.acquire(timeout=HEARTBEAT_SECONDS * READER_PATIENCE):
        _write(files, path, claim)
    with suppress(StoreError, RuntimeError):  # the interpreter may be shutting down
        files.remove([path])


def _let_go(held: threading.Lock, heart: threading.Thread) -> None:
    """A finalizer may run on any thread, as that of the S3 client, so it sends no request."""
    held.release()
    if heart is not threading.current_thread():
        heart.join(FAREWELL_SECONDS)
