"""All that differs between two versions, as plain data for any kind of display."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import pyarrow as pa

from shardline.config import TRAIN
from shardline.engine.versions import Version
from shardline.engine.versions.changes import own_changes
from shardline.engine.versions.version import Manifests
from shardline.errors import ConfigError
from shardline.formats.display.samples import column_types
from shardline.inspection.diff.rows import Counts, Samples, compare_rows
from shardline.inspection.diff.sides import sides_of
from shardline.store import VALUE, Manifest, Store
from shardline.tables import schema_of
from shardline.warning import collecting


@dataclass(frozen=True)
class Compared:
    """One of the two versions. `shards_read` counts its shards that the other version lacks."""

    version: str
    stage: str
    rows: int
    shards: int
    shards_read: int


@dataclass(frozen=True)
class SchemaChanges:
    """Types by column. A `changed` column has its type before, then after."""

    added: dict[str, str]
    removed: dict[str, str]
    changed: dict[str, list[str]]


@dataclass(frozen=True)
class Difference:
    """`changes` has the changes of code, settings and files, by stage.

    `other_splits` are the splits besides `split` whose shards differ too.
    """

    split: str
    before: Compared
    after: Compared
    changes: dict[str, list[str]]
    schema: SchemaChanges
    rows: Counts
    samples: Samples
    other_splits: list[str]
    warnings: list[str]


def difference_of(
    store: Store, a: Version, b: Version, stage: str | None, split: str | None, key: Sequence[str]
) -> Difference:
    """Rows are compared in any order, in the columns that both versions have."""
    digests = [_digests(version, stage) for version in (a, b)]
    split = split or next((own for own in ("train", *digests[1]) if own in digests[1]), "train")
    old, new = _rows(a, b, split, stage), _rows(b, a, split, stage)
    was, now = (schema_of(own) for own in (old, new))
    shared = [name for name in now.names if name in was.names]
    if missing := [name for name in key if name not in shared]:
        raise ConfigError(
            f"The key {missing[0]!r} is not a column of both versions. "
            f"These are: {', '.join(shared) or 'none'}."
        )
    with collecting() as warnings:
        sides = sides_of(store, old, new)
        rows, samples = compare_rows(*sides, list(dict.fromkeys(key)))
    before, after = (
        Compared(version.id, own.stage, own.rows, len(own.shards), len(side.shards))
        for version, own, side in zip((a, b), (old, new), sides, strict=True)
    )
    made = a.manifests, b.manifests
    if stage and all(split in own for own in digests):
        made = a.leading_to([old]), b.leading_to([new])
    others = sorted({own for own, _ in digests[0].items() ^ digests[1].items()} - {split})
    changes, schema = _changes(*made), _schema_changes(was, now)
    return Difference(split, before, after, changes, schema, rows, samples, others, warnings)


def _rows(own: Version, other: Version, split: str, stage: str | None) -> Manifest:
    """The split's manifest. If only the other version has the split, this one has no rows in it."""
    has, other_has = _digests(own, stage), _digests(other, stage)
    if has and split not in has and split in other_has:
        return replace(other.rows(split, stage), shards=())
    return own.rows(split, stage)


def _digests(version: Version, stage: str | None) -> dict[str, str]:
    """Each split's digest, as `stage` or else the last stage leaves it."""
    return {
        split: own.digest
        for (name, split), own in version.manifests.items()
        if name == (stage or version.ends.get(split))
    }


def _schema_changes(old: pa.Schema, new: pa.Schema) -> SchemaChanges:
    was, now = column_types(old), column_types(new)
    return SchemaChanges(
        added={name: kind for name, kind in now.items() if name not in was},
        removed={name: kind for name, kind in was.items() if name not in now},
        changed={name: [was[name], own] for name, own in now.items() if was.get(name, own) != own},
    )


def _changes(was: Manifests, now: Manifests) -> dict[str, list[str]]:
    names = {own.id: own.stage for side in (was, now) for own in side.values()}
    shared = {stage for stage, _ in was} & {stage for stage, _ in now}
    changes: dict[str, list[str]] = {}
    for stage, split in {**now, **was}:
        before, after = was.get((stage, split)), now.get((stage, split))
        if before and after:
            found = own_changes(before, after)
            if before.files.get(VALUE) != after.files.get(VALUE):
                found.append("fitted value changed")
            first, then = ([names.get(id_, "") for id_ in own.parents] for own in (before, after))
            if first != then and shared.issuperset(first + then):  # or else a stage came or went
                found.append(f"input {', '.join(first)} → {', '.join(then)}")
        elif stage == TRAIN:
            which = "second" if after else "first"
            found = [] if stage in shared else [f"only the {which} version has a model"]
        else:
            what = f"split {split}" if stage in shared else "stage"
            found = [f"{what} {'added' if after else 'removed'}"]
        changes[stage] = list(dict.fromkeys([*changes.get(stage, []), *found]))
    return {stage: found for stage, found in changes.items() if found}
