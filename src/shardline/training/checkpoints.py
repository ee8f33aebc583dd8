"""Checkpoints in the store: `checkpoints/COURSE/STEP.json`, each a record of one blob."""

from collections.abc import Mapping
from functools import cached_property
from pathlib import Path
from typing import Any

from shardline.store import Record, Store
from shardline.store.layout import CHECKPOINTS, checkpoints_folder

STATE = "state"
KEPT = 2


class Checkpoints:
    """Those of one course of training. The last two are kept, and each that ended a run.

    The store is listed once, so an instance knows what was there by then and what it saved itself.
    """

    def __init__(self, store: Store, course: str) -> None:
        self._store = store
        self._folder = checkpoints_folder(course)

    def latest(self, epochs: int, steps: int | None) -> Record | None:
        """The furthest whole checkpoint that a run of this length passes through."""
        for _, record in sorted(self._records.items(), reverse=True):
            facts = record.facts
            within = facts["step"] <= steps if steps else facts["epochs_begun"] <= epochs
            blob = record.files[STATE]
            if within and self._store.files.checksum(blob.path) == blob.checksum:
                return record
        return None

    def save(self, scratch: Path, facts: Mapping[str, Any]) -> None:
        """`facts` holds the `step` over all epochs, `epochs_begun`, and whether it is `final`."""
        name = f"/model{scratch.suffix}" if scratch.suffix else ".ckpt"
        record = Record(files={STATE: self._store.add(scratch, name)}, facts=facts)
        path = f"{self._folder}/{facts['step']:012}.json"
        self._records[path] = record  # first, as that claims the folder
        self._store.files.write(path, record.encode())
        superseded = sorted(other for other in self._records if other <= path)[:-KEPT]
        self._remove([other for other in superseded if not self._records[other].facts["final"]])

    def clear(self) -> None:
        self._remove(list(self._records))

    @cached_property
    def _records(self) -> dict[str, Record]:
        """By path, which sorts as the steps do."""
        self._store.keep([self._folder])
        paths = list(filter(CHECKPOINTS.match, self._store.files.walk(self._folder)))
        records = zip(paths, self._store.records_at(paths), strict=True)
        return {path: record for path, record in records if record}

    def _remove(self, paths: list[str]) -> None:
        blobs = {self._records.pop(path).files[STATE] for path in paths}
        blobs -= {record.files[STATE] for record in self._records.values()}
        self._store.files.remove([*paths, *(blob.path for blob in blobs)])
