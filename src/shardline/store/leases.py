"""Who is at work on a store: runs, readers and `gc`. There is no lock.

A run and `gc` each write their lease and then look for the other's, so at least one of them sees
the other. A starting run that sees `gc` waits. `gc` that sees a run works around its `claims`,
unless the run's lease is empty, as those of earlier releases are: then it gives way.

A lease's name says who holds it, and that of `gc` is empty, so it can be taken on a full disk.
"""

import logging
import os
import socket
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from shardline.digests import digest_of
from shardline.errors import StoreError
from shardline.store.layout import LEASES, lease_path
from shardline.store.store import Store

HEARTBEAT_SECONDS = 10
SILENCE_SECONDS = 60
READER_PATIENCE = 10  # a reader may idle for weeks, so both times are that much longer for it
POLL_SECONDS = 0.2

Role = Literal["run", "read", "gc"]


@dataclass(frozen=True)
class Lease:
    path: str
    role: str
    pid: int
    is_here: bool
    is_live: bool
    has_claims: bool

    def __str__(self) -> str:
        return f"process {self.pid} on {'this' if self.is_here else 'another'} machine"


@contextmanager
def in_use(store: Store) -> Iterator[str]:
    """Inside, `gc` removes nothing. One that is at work already is waited for.

    Gives the path of the lease.
    """
    with holding(store, "run") as own:
        wait_for_gc(store, own)
        yield own


def wait_for_gc(store: Store, own: str) -> None:
    if collectors := live(store, "gc", own):
        logging.getLogger(__name__).warning("Waiting for `shardline gc` (%s).", collectors[0])
        while live(store, "gc", own):
            time.sleep(POLL_SECONDS)


class Pulse:
    """Tells a holder whether it has ever been so silent that others may have taken it for dead."""

    def __init__(self) -> None:
        self._last = time.time()  # unlike the monotonic clock, it counts a machine's sleep
        self._has_lapsed = False

    def has_lapsed(self) -> bool:
        self._has_lapsed |= time.time() - self._last > SILENCE_SECONDS - HEARTBEAT_SECONDS
        return self._has_lapsed

    def renew(self) -> None:
        self.has_lapsed()
        self._last = time.time()


@contextmanager
def holding(
    store: Store, role: Role, content: bytes = b"", pulse: Pulse | None = None
) -> Iterator[str]:
    """The path of a lease that is renewed inside, and gone afterwards.

    After a lapse it is renewed empty, as `gc` may have removed its claims.
    """
    path, pulse = new_lease(role), pulse or Pulse()
    done = threading.Event()

    def beat() -> None:
        while not done.wait(HEARTBEAT_SECONDS):
            with suppress(StoreError):  # the holder's own writes will report it
                store.files.write(path, b"" if pulse.has_lapsed() else content)
                pulse.renew()

    store.files.write(path, content)
    heart = threading.Thread(target=beat, name="lease", daemon=True)
    heart.start()
    try:
        yield path
    finally:
        done.set()
        heart.join()
        store.files.remove([path])


def new_lease(role: Role) -> str:
    return lease_path(role, _this_host(), os.getpid())


def leases(store: Store, own: str | None) -> list[Lease]:
    """Every lease. Silence is measured against the caller's `own`, so clocks need not agree."""
    found = store.ours(LEASES)
    now = found[own].modified if own and own in found else time.time()
    return [_lease(path, now - entry.modified, entry.size) for path, entry in found.items()]


def live(store: Store, role: Role, own: str | None) -> list[Lease]:
    return [lease for lease in leases(store, own) if lease.is_live and lease.role == role]


def _lease(path: str, silence: float, size: int) -> Lease:
    role, host, pid = (LEASES.part(path, group) for group in ("role", "host", "pid"))
    is_here = host == _this_host()
    limit = SILENCE_SECONDS * (READER_PATIENCE if role == "read" else 1)
    is_live = silence < limit and (not is_here or _is_running(int(pid)))
    return Lease(path, role, int(pid), is_here, is_live, has_claims=size > 0)


def _this_host() -> str:
    """Equal where process ids mean the same: containers can share a name and not their ids."""
    return digest_of(socket.gethostname(), Path("/proc/self/ns/pid").resolve().name)


def _is_running(pid: int) -> bool:
    try:
        with suppress(PermissionError):  # another user's
            os.kill(pid, 0)
    except ProcessLookupError:
        return False
    return True
