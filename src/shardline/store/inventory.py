"""Which records and blobs a bucket has, found with as few requests as will tell."""

import threading
from collections import Counter
from collections.abc import Iterable
from math import ceil

from shardline.store.backends.bucket_files import BucketFiles
from shardline.store.backends.files import Entry
from shardline.store.layout import Area
from shardline.store.store import Store

PAGE_NAMES = 1000
PAGE_COST = 20
"""A page of a listing takes about as long, and costs about as much, as so many single requests."""


class Inventory:
    """What one plan or run has seen of a bucket. Its threads share it.

    It asks for files one by one until that has cost as much as listing their area would, so a
    small pipeline never lists a large store. A file that was seen is taken to stay as it is, until
    the store's `epoch` changes. One that was not is asked for again, as it may have been written.
    """

    def __init__(self, store: Store) -> None:
        self._store = store
        self._epoch = store.epoch
        self._seen: dict[str, Entry] = {}
        self._asked = Counter[Area]()
        self._counts: dict[Area, int] = {}
        self._lock = threading.Lock()

    def find(self, area: Area, paths: Iterable[str]) -> dict[str, Entry]:
        """Those of these files that exist."""
        files, wanted = self._store.files, dict.fromkeys(paths)
        assert isinstance(files, BucketFiles)
        with self._lock:
            if self._epoch != (epoch := self._store.epoch):
                self._epoch, self._seen = epoch, {}
            unseen = [path for path in wanted if path not in self._seen]
            self._asked[area] += len(unseen)
            if unseen and self._is_worth_listing(files, area):
                listed = files.walk(area.folder)
                self._asked[area], self._counts[area] = 0, len(listed)
                self._seen |= listed
            else:
                self._seen |= files.find(unseen)
            return {path: self._seen[path] for path in wanted if path in self._seen}

    def forget(self, paths: Iterable[str]) -> None:
        """These files are about to be written again."""
        with self._lock:
            for path in paths:
                self._seen.pop(path, None)

    def _is_worth_listing(self, files: BucketFiles, area: Area) -> bool:
        pages = self._asked[area] // PAGE_COST
        if pages and area not in self._counts:
            self._counts[area] = _estimate(files, area)
        return pages >= max(1, ceil(self._counts.get(area, 0) / PAGE_NAMES))


def _estimate(files: BucketFiles, area: Area) -> int:
    """From one page. Names are hashes, so the last one tells which share of them came before it."""
    paths = files.first(f"{area.folder}/00", PAGE_NAMES)
    names = [area.part(path) for path in paths if area.match(path)]
    if len(paths) < PAGE_NAMES or not names:
        return 256 * len(paths)
    return len(paths) * 16 ** len(names[-1]) // (int(max(names), 16) + 1)
