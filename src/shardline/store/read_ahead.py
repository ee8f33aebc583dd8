"""Fetches and checks blobs before they are asked for."""

import os
import threading
from collections import deque
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from shardline.errors import StoreError
from shardline.store.shards import Blob
from shardline.store.store import Store

FETCHERS = 4


class ReadAhead:
    """Keeps the blobs that it was last told to expect in the cache, for as long as it lives."""

    def __init__(self, store: Store) -> None:
        self._store = store
        self._start()

    def _start(self) -> None:
        self._pid = os.getpid()
        self._held: dict[Blob, Path | None] = {}
        self._waiting: deque[Blob] = deque()
        self._fetchers = 0
        self._lock = threading.Lock()

    def __reduce__(self) -> tuple[type, tuple[Store]]:
        return ReadAhead, (self._store,)

    def expect(self, blobs: Sequence[Blob]) -> None:
        """Let go of all others, and fetch these in order, in the background."""
        if self._pid != os.getpid():  # a forked child has none of the threads, and none of the pins
            self._start()
        with self._lock:
            self._held = {blob: self._held.get(blob) for blob in blobs}
            self._waiting = deque(blob for blob, path in self._held.items() if path is None)
            for _ in range(self._fetchers, min(FETCHERS, len(self._waiting))):
                self._fetchers += 1
                threading.Thread(target=self._fetch, name="shardline-fetch", daemon=True).start()

    def _fetch(self) -> None:
        while blob := self._next():
            with suppress(StoreError):  # whoever needs the blob tries again, and reports it
                self._hold(blob, self._store.checked(blob))

    def _next(self) -> Blob | None:
        with self._lock:
            if self._waiting:
                return self._waiting.popleft()
            self._fetchers -= 1
        return None

    def _hold(self, blob: Blob, path: Path) -> None:
        with self._lock:
            if blob in self._held:
                self._held[blob] = path
