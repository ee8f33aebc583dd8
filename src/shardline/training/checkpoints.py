"""Checkpoints in the store: `checkpoints/COURSE/STEP.json`, each a record of one blob."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from shardline.store import Record, Store
from shardline.store.layout import CHECKPOINTS

STATE = "state"
KEPT = 2


class Checkpoints:
    """Those of one course of training. The last two are kept, and each that ended a run."""

    def __init__(self, store: Store, course: str) -> None:
        self._store = store
        self._folder = f"{CHECKPOINTS.folder}/{course}"

    def latest(self, epochs: int, steps: int | None) -> Record | None:
        """The furthest whole checkpoint that a run of this length passes through."""
        for record in reversed(self._all().values()):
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
        self._store.files.write(f"{self._folder}/{facts['step']:012}.json", record.encode())
        records = self._all()
        earlier = [path for path, other in records.items() if other.facts["step"] <= facts["step"]]
        self._remove(
            [path for path in earlier[:-KEPT] if not records[path].facts["final"]], records
        )

    def clear(self) -> None:
        records = self._all()
        self._remove(list(records), records)

    def _all(self) -> dict[str, Record]:
        paths = sorted(filter(CHECKPOINTS.match, self._store.files.walk(self._folder)))
        records = zip(paths, self._store.records_at(paths), strict=True)
        return {path: record for path, record in records if record}

    def _remove(self, paths: list[str], records: Mapping[str, Record]) -> None:
        needed = {record.files[STATE] for path, record in records.items() if path not in paths}
        unneeded = {records[path].files[STATE] for path in paths} - needed
        self._store.files.remove([*paths, *(blob.path for blob in unneeded)])
