"""Lets `gc` collect beside runs. Each run says what it needs, and `gc` says when it is at work.

A run writes its lease, then an empty claim whose time is its **start**, and then waits for any `gc`
that is live. `gc` writes its lease, and then:

1. leaves a **notice** for each live run,
2. waits for `_trust` seconds,
3. reads the runs' **claims**, and only then lists the store and reads its documents,
4. removes what nothing needs, but no file that is claimed or was written since the earliest start.

All that a run relies on passes through `Claimant.guarded`. That is each write of a blob or a
record, and each look-up, which ends with a claim on what it found. After the action the run looks
for notices. If there is a new one, it waits until no `gc` is live, and does the action again.

So take any `gc`, and an action that was not done again. One of three things holds:

- That `gc` did not see the run's lease. Then the run saw its lease, and waited before any action.
- The run had seen the notice before the action. Then it had waited for that `gc` to end.
- The notice came after the run's last look, which began after the action or less than `_trust`
  before its end. Then the action was over before step 3. It saw none of this `gc`'s removals, and
  `gc` sees its claim, or the new time of the file that it wrote. That holds too for a blob whose
  name was garbage until the run wrote the same bytes.

An action may go by an earlier listing of the store, but only by one that began since the run last
waited. That listing then counts as the action's start.

Claims last until the run ends. By then its manifests, or its tag, are written, and `gc` reads those
after the claims, so it finds one or the other. A run that cannot claim holds an empty lease, and
`gc` gives way to it: see `leases`.

A look-up of any number of keys costs one write, and none if all that it found is claimed already.
On S3 a process looks for notices at most once in `_trust` seconds. File times are compared only
with each other, so no clocks need agree.
"""

import time
import uuid
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import lru_cache
from math import inf
from typing import Self, TypeVar

from shardline.store.layout import CLAIMS, LEASES, claims_folder
from shardline.store.leases import Lease, holding, wait_for_gc
from shardline.store.store import Store

REMOTE_TRUST_SECONDS = 5.0
T = TypeVar("T")


@contextmanager
def claiming(store: Store) -> Iterator[str]:
    """Inside, `gc` keeps all that `store` finds or writes. Gives the path of the lease."""
    lease = None
    try:
        with holding(store, "run", b"claims") as lease:
            _write_claim(store, lease, [])
            wait_for_gc(store, lease)
            claimant = _claimant(store.uri, lease)
            store.guards.append(claimant)
            try:
                yield lease
            finally:
                store.guards.remove(claimant)
    finally:
        if lease:
            own = (claims_folder(kind, lease) for kind in ("paths", "notices"))
            store.files.remove([path for folder in own for path in store.files.walk(folder)])


def store_of_run(uri: str, lease: str | None) -> Store:
    """The store for a worker of the run that holds `lease`."""
    store = Store(uri)
    if lease:
        store.guards.append(_claimant(store.uri, lease))
    return store


class Claimant:
    """One process's part in a run. Its threads share it."""

    def __init__(self, uri: str, lease: str) -> None:
        self._store = Store(uri)
        self._lease = lease
        self.waits = 0
        self._claimed: set[str] = set()
        self._last_look: tuple[frozenset[str], float] = frozenset(), -inf

    def __reduce__(self) -> tuple[Callable[[str, str], "Claimant"], tuple[str, str]]:
        return _claimant, (self._store.uri, self._lease)

    def claim(self, paths: Iterable[str]) -> None:
        if new := {*paths} - self._claimed:
            _write_claim(self._store, self._lease, sorted(new))
            self._claimed |= new

    def guarded(self, action: Callable[[], T]) -> T:
        """The result of the first `action` that no `gc` overlaps."""
        if self._last_look[1] == -inf:  # or a new worker would do its first action twice
            self._notices()
        while True:
            before, _ = self._last_look
            result = action()
            if self._notices() == before:
                return result

    def _notices(self) -> frozenset[str]:
        """Those left so far. Each `gc` that left one has ended."""
        seen, looked = self._last_look
        if (now := time.monotonic()) - looked < _trust(self._store):
            return seen
        found = frozenset(self._store.files.walk(claims_folder("notices", self._lease)))
        if found != seen:
            wait_for_gc(self._store, self._lease)
            self.waits += 1
        self._last_look = found, now
        return found


@lru_cache(16)
def _claimant(uri: str, lease: str) -> Claimant:
    return Claimant(uri, lease)


@dataclass(frozen=True)
class Claims:
    """What `gc` must leave: these files and folders, and all files written at `since` or later."""

    paths: frozenset[str] = frozenset()
    since: float = inf

    @classmethod
    def of(cls, store: Store, leases: Sequence[Lease]) -> Self:
        """Those of some runs and readers. A reader's lease is its claim."""
        folders = (claims_folder("paths", each.path) for each in leases if each.role == "run")
        found = {path: e for folder in folders for path, e in store.files.walk(folder).items()}
        texts = store.files.read([*found, *(each.path for each in leases if each.role == "read")])
        return cls(
            frozenset(path for text in texts if text for path in text.decode("latin-1").split()),
            min((entry.modified for entry in found.values()), default=inf),
        )

    def __or__(self, other: "Claims") -> "Claims":
        return Claims(self.paths | other.paths, min(self.since, other.since))

    def cover(self, path: str, modified: float) -> bool:
        return modified >= self.since or not self.paths.isdisjoint((path, path.rpartition("/")[0]))


def give_notice(store: Store, runs: Sequence[Lease]) -> None:
    """Once this returns, the runs finish no action until the caller's lease is gone."""
    for run in runs:
        store.files.write(f"{claims_folder('notices', run.path)}/{uuid.uuid4().hex}", b"")
    if runs:
        time.sleep(_trust(store) * 1.1)  # clocks may run at slightly different rates


def lease_of(claim: str) -> str:
    """The path of the lease that a claim or a notice belongs to."""
    return f"{LEASES.folder}/{CLAIMS.part(claim)}"


def _write_claim(store: Store, lease: str, paths: Sequence[str]) -> None:
    path = f"{claims_folder('paths', lease)}/{uuid.uuid4().hex}"
    store.files.write(path, "\n".join(paths).encode())


def _trust(store: Store) -> float:
    """For how long a look for notices stays good. In a folder, looking costs nothing."""
    return 0.0 if store.files.room() is None else REMOTE_TRUST_SECONDS
