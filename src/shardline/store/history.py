"""The versions that a pipeline has had, and its tags. Each names the manifests of all stages."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from datetime import datetime
from functools import cached_property
from typing import NamedTuple, Self

from shardline.digests import digest_of
from shardline.store.documents import Record
from shardline.store.layout import HISTORY, TAGS, history_path, history_start_path, tag_path
from shardline.store.store import Store


class Member(NamedTuple):
    """One manifest of a version, by its id. A fit and a model have no `rows`."""

    stage: str
    split: str
    manifest: str
    rows: int | None


@dataclass(frozen=True)
class Entry:
    """A version as it is stored. `ends` has, for each split, the last stage that gave its rows."""

    members: tuple[Member, ...]
    ends: Mapping[str, str]
    date: datetime
    reasons: Sequence[str] = ()

    @cached_property
    def id(self) -> str:
        """Equal for the same manifests, whenever they were built."""
        return digest_of(sorted(self.manifest_ids), sorted(self.ends.items()))

    @property
    def manifest_ids(self) -> list[str]:
        return [member.manifest for member in self.members]

    def encode(self) -> bytes:
        facts = {"members": self.members, "ends": self.ends, "reasons": self.reasons}
        return Record(facts={**facts, "date": self.date.isoformat()}).encode()

    @classmethod
    def of(cls, record: Record) -> Self:
        facts = record.facts
        members = tuple(Member(*member) for member in facts["members"])
        return cls(members, facts["ends"], datetime.fromisoformat(facts["date"]), facts["reasons"])


def entries_at(store: Store, paths: Sequence[str]) -> dict[str, Entry | None]:
    """By path. One that is missing or damaged is None."""
    records = zip(paths, store.records_at(paths), strict=True)
    return {path: Entry.of(record) if record else None for path, record in records}


@dataclass(frozen=True)
class History:
    """One pipeline's entries and tags.

    An entry is a file of its own, so racing runs lose none. Its number orders it, and not its
    date, so clocks need not agree.
    """

    store: Store
    pipeline: str

    @property
    def has_started(self) -> bool:
        """False for a pipeline that only an earlier release has run."""
        return self.store.files.sizes([history_start_path(self.pipeline)]) != [None]

    def start(self, earlier: Sequence[Entry]) -> None:
        for number, entry in enumerate(earlier, 1):
            self._write(number, entry)
        self.store.files.write(history_start_path(self.pipeline), b"")

    def paths(self) -> list[str]:
        """Those of the entries, the oldest first."""
        found = self.store.files.walk(f"{HISTORY.folder}/{self.pipeline}")
        return sorted(filter(HISTORY.match, found), key=_number)

    def append(self, entry: Entry) -> None:
        self._write(max(map(_number, self.paths()), default=0) + 1, entry)

    def tags(self) -> dict[str, Entry | None]:
        """By name. A damaged one is None."""
        found = self.store.files.walk(f"{TAGS.folder}/{self.pipeline}")
        entries = entries_at(self.store, sorted(filter(TAGS.match, found)))
        return {TAGS.part(path): entry for path, entry in entries.items()}

    def tag(self, name: str, entry: Entry, *, replace: bool) -> bool:
        """Whether it was written. A Shardline that knows no tags then refuses the store."""
        self.store.upgrade()
        path = tag_path(self.pipeline, name)
        if not replace:
            return self.store.files.create(path, entry.encode())
        self.store.files.write(path, entry.encode())
        return True

    def untag(self, name: str) -> None:
        self.store.files.remove([tag_path(self.pipeline, name)])

    def _write(self, number: int, entry: Entry) -> None:
        self.store.files.write(history_path(self.pipeline, number, entry.id), entry.encode())


def _number(path: str) -> int:
    return int(HISTORY.part(path, "number"))
