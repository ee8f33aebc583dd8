"""Keeps runs and `gc` apart, with no lock.

Each writes its lease and then looks for the other's, so at least one of them sees the other. A run
that sees `gc` waits, and `gc` that sees a run gives way. A lease is an empty file whose name says
who holds it, so `gc` can take one on a full disk.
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
POLL_SECONDS = 0.2

Role = Literal["run", "gc"]


@dataclass(frozen=True)
class Lease:
    path: str
    role: str
    pid: int
    is_here: bool
    is_live: bool

    def __str__(self) -> str:
        return f"process {self.pid} on {'this' if self.is_here else 'another'} machine"


@contextmanager
def in_use(store: Store) -> Iterator[str]:
    """Inside, `gc` removes nothing. One that is at work already is waited for.

    Gives the path of the lease.
    """
    with holding(store, "run") as own:
        if collectors := live(store, "gc", own):
            logging.getLogger(__name__).warning("Waiting for `shardline gc` (%s).", collectors[0])
            while live(store, "gc", own):
                time.sleep(POLL_SECONDS)
        yield own


@contextmanager
def holding(store: Store, role: Role) -> Iterator[str]:
    """The path of a lease that is renewed inside, and gone afterwards."""
    path = lease_path(role, _this_host(), os.getpid())
    done = threading.Event()

    def beat() -> None:
        while not done.wait(HEARTBEAT_SECONDS):
            with suppress(StoreError):  # the holder's own writes will report it
                store.files.write(path, b"")

    store.files.write(path, b"")
    heart = threading.Thread(target=beat, name="lease", daemon=True)
    heart.start()
    try:
        yield path
    finally:
        done.set()
        heart.join()
        store.files.remove([path])


def leases(store: Store, own: str | None) -> list[Lease]:
    """Every lease. Silence is measured against the caller's `own`, so clocks need not agree."""
    found = store.ours(LEASES)
    now = found[own].modified if own and own in found else time.time()
    return [_lease(path, now - entry.modified) for path, entry in found.items()]


def live(store: Store, role: Role, own: str | None) -> list[Lease]:
    return [lease for lease in leases(store, own) if lease.is_live and lease.role == role]


def _lease(path: str, silence: float) -> Lease:
    role, host, pid = (LEASES.part(path, group) for group in ("role", "host", "pid"))
    is_here = host == _this_host()
    is_live = silence < SILENCE_SECONDS and (not is_here or _is_running(int(pid)))
    return Lease(path, role, int(pid), is_here, is_live)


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
