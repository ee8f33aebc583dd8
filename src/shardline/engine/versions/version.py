"""A version with its manifests at hand. It needs nothing but the store."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime
from functools import cached_property
from typing import Self

from shardline.config import EXPORT, TRAIN
from shardline.errors import ConfigError, StoreError
from shardline.store import Manifest, Store
from shardline.store.history import Entry, Member

SHORT_ID = 12

Manifests = Mapping[tuple[str, str], Manifest]
"""By stage and split, each after its parents."""


@dataclass(frozen=True)
class Version:
    """`ends` has, for each split, the last stage that gave its rows."""

    manifests: Manifests
    ends: Mapping[str, str]
    date: datetime
    reasons: Sequence[str] = ()

    @classmethod
    def of(cls, manifests: Iterable[Manifest], ends: Mapping[str, str]) -> Self:
        """Dated now. A split whose last stage is not among the manifests has no end."""
        placed = by_place(manifests)
        reached = {split: stage for split, stage in ends.items() if (stage, split) in placed}
        return cls(placed, reached, datetime.now(UTC))

    @classmethod
    def load(cls, store: Store, entry: Entry) -> Self:
        manifests = stored_manifests(store, entry)
        for stage, split, *_ in entry.members:
            if (stage, split) not in manifests:
                raise StoreError(
                    f"Version {entry.id[:SHORT_ID]} is no longer in the store: {stage} ({split}) "
                    "was removed by `gc`, or is damaged. Only its own code and sources can build "
                    "it again. Tag a version to keep it."
                )
        return cls(manifests, entry.ends, entry.date, entry.reasons)

    @cached_property
    def entry(self) -> Entry:
        members = tuple(
            Member(*place, manifest.id, manifest.rows if manifest.gives_rows else None)
            for place, manifest in self.manifests.items()
        )
        return Entry(members, self.ends, self.date, self.reasons)

    @property
    def id(self) -> str:
        return self.entry.id

    @property
    def model(self) -> Manifest | None:
        return self.manifests.get((TRAIN, "train"))

    def rows(self, split: str = "train", stage: str | None = None) -> Manifest:
        """A split as `stage` left it, by default the last."""
        giving = [m for m in self.manifests.values() if m.gives_rows]
        named = {manifest.stage: manifest for manifest in giving if manifest.split == split}
        if not named:
            splits = ", ".join(dict.fromkeys(manifest.split for manifest in giving))
            raise ConfigError(f"{self} has no split {split!r}. Its splits are {splits}.")
        if manifest := named.get(stage or self.ends.get(split, "")):
            return manifest
        problem = f"no stage {stage!r} gives" if stage else "the last stage gives no"
        raise ConfigError(f"In {self}, {problem} {split} rows. These do: {', '.join(named)}.")

    def exported(self, rows: Manifest) -> Manifest:
        """The same rows with their TFRecord files, if they have any."""
        export = self.manifests.get((EXPORT, rows.split))
        return export if export and rows.id in export.parents else rows

    def leading_to(self, goals: Iterable[Manifest]) -> Manifests:
        """The manifests of `goals` and of all that they were made from."""
        needed = {goal.id for goal in goals}
        for manifest in reversed([*self.manifests.values()]):
            if manifest.id in needed:
                needed.update(manifest.parents)
        return {place: own for place, own in self.manifests.items() if own.id in needed}

    def __str__(self) -> str:
        return f"version {self.id[:SHORT_ID]}"


def ancestry(last: Manifest, find: Callable[[str], Manifest | None]) -> dict[str, Manifest]:
    """`last` and the ancestors that `find` gives for their ids, by id, each after its parents."""
    found: dict[str, Manifest] = {}

    def visit(manifest: Manifest) -> None:
        for id_ in manifest.parents:
            if id_ not in found and (parent := find(id_)):
                visit(parent)
        found[manifest.id] = manifest

    visit(last)
    return found


def by_place(manifests: Iterable[Manifest]) -> Manifests:
    return {(manifest.stage, manifest.split): manifest for manifest in manifests}


def stored_manifests(store: Store, entry: Entry) -> Manifests:
    """The entry's manifests that the store still has."""
    found = ((m.stage, m.split, store.manifest(m.manifest)) for m in entry.members)
    return {(stage, split): manifest for stage, split, manifest in found if manifest}
