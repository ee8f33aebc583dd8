"""Which rows came, went and changed. It holds hashes of rows, and only one shard's values."""

from dataclasses import dataclass
from itertools import takewhile
from operator import eq
from typing import Any, NamedTuple

import numpy as np
import numpy.typing as npt
import pyarrow as pa

from shardline.errors import ConfigError
from shardline.formats.display.samples import CHARACTERS, ITEMS, in_brief, sample_rows
from shardline.formats.schema import is_list, is_text
from shardline.inspection.card import SAMPLE_ROWS
from shardline.inspection.diff.sides import Side
from shardline.tables.hashing import Hashes, hash_keys
from shardline.tables.reading import RowNumbers, read_rows, read_shard
from shardline.warning import warn

Row = dict[str, Any]


@dataclass(frozen=True)
class Counts:
    added: int
    removed: int
    changed: int


@dataclass(frozen=True)
class Change:
    """One row's key, and just the values that differ."""

    key: Row
    before: Row
    after: Row


@dataclass(frozen=True)
class Samples:
    added: list[Row]
    removed: list[Row]
    changed: list[Change]


class _Hashed(NamedTuple):
    rows: Hashes
    keys: Hashes
    has_key: npt.NDArray[np.bool_]


def compare_rows(old: Side, new: Side, key: list[str]) -> tuple[Counts, Samples]:
    """Equal rows cancel one for one. Of the rest, those with equal keys are paired in order."""
    if unlike := [name for name in key if name in new.retyped and new.retyped[name] is None]:
        raise ConfigError(
            f"The key {unlike[0]!r} has types in the two versions that cannot be compared. "
            "Give another key, or none."
        )
    removed, added = (np.arange(sum(shard.rows for shard in side.shards)) for side in (old, new))
    before = after = np.arange(0)
    if new.columns and len(removed) and len(added):
        was, now = _hashed(old, key), _hashed(new, key)
        removed, added = map(np.delete, (removed, added), _pairs(was.rows, now.rows))
        if key:
            before, after = _by_key(was, removed, now, added)
            removed, added = np.setdiff1d(removed, before, True), np.setdiff1d(added, after, True)
    changes = zip(_first(old, before), _first(new, after), strict=True)
    samples = Samples(
        [sample_rows(row, 1)[0] for row in _first(new, added)],
        [sample_rows(row, 1)[0] for row in _first(old, removed)],
        [_change(old, first, new, then, key) for first, then in changes],
    )
    return Counts(len(added), len(removed), len(after)), samples


def _hashed(side: Side, key: list[str]) -> _Hashed:
    rows, keys, has_key = [], [], []
    for shard in side.shards:
        table = side.comparable(read_shard(side.store, shard, side.columns))
        rows.append(hash_keys(table))
        keys.append(hash_keys(table.select(key)))
        has_key.append(np.all([table[name].is_valid().to_numpy() for name in key], axis=0))
    return _Hashed(np.concatenate(rows), np.concatenate(keys), np.hstack(has_key))


def _by_key(
    was: _Hashed, removed: RowNumbers, now: _Hashed, added: RowNumbers
) -> tuple[RowNumbers, RowNumbers]:
    before, after = removed[was.has_key[removed]], added[now.has_key[added]]
    if (len(before), len(after)) != (len(removed), len(added)):
        warn("Some rows that differ have a null key, so they count as removed or added.")
    keys = was.keys[before], now.keys[after]
    if any(len(_grouped(own)[1]) < len(own) for own in keys):
        warn("The key repeats among the rows that differ, so those are paired in their order.")
    first, then = _pairs(*keys)
    order = np.argsort(then)
    return before[first[order]], after[then[order]]


def _pairs(old: Hashes, new: Hashes) -> tuple[RowNumbers, RowNumbers]:
    """The places of equal hashes. A hash's nth place in `old` pairs with its nth in `new`."""
    order, starts = _grouped(np.concatenate([old, new]))
    if not len(order):
        return order, order
    # A group has its old rows first, so a new row's partner lies as many places before it.
    is_old, sizes = order < len(old), np.diff(starts, append=len(order))
    partners = np.arange(len(order)) - np.repeat(np.add.reduceat(is_old, starts), sizes)
    is_paired = ~is_old & is_old[partners] & (partners >= np.repeat(starts, sizes))
    return order[partners[is_paired]], order[is_paired] - len(old)


def _grouped(hashes: Hashes) -> tuple[RowNumbers, RowNumbers]:
    """A stable order that brings equal hashes together, and where each group starts in it."""
    order = np.lexsort(hashes.T)
    ordered, is_first = hashes[order], np.ones(len(order), bool)
    is_first[1:] = (ordered[1:] != ordered[:-1]).any(axis=1)
    return order, np.flatnonzero(is_first)


def _first(side: Side, rows: RowNumbers) -> list[pa.Table]:
    return [read_rows(side.store, side.shards, np.array([row])) for row in rows[:SAMPLE_ROWS]]


def _change(old: Side, first: pa.Table, new: Side, then: pa.Table, key: list[str]) -> Change:
    was, now = old.comparable(first), new.comparable(then)
    differing = [
        name
        for name in new.columns
        if (hash_keys(was.select([name])) != hash_keys(now.select([name]))).any()
    ]
    before, after = (sample_rows(row.select(differing), 1)[0] for row in (first, then))
    for name in differing:
        cells = first[name][0], then[name][0]
        is_hidden = (
            isinstance(cells[0].type, pa.FixedShapeTensorType) and before[name] == after[name]
        )
        are_long = is_hidden or all(is_text(cell.type) or is_list(cell.type) for cell in cells)
        if are_long and all(cell.is_valid for cell in cells):
            before[name], after[name] = _from_difference(*(cell.as_py() for cell in cells))
    return Change(sample_rows(then.select(key), 1)[0], before, after)


def _from_difference(old: Any, new: Any) -> tuple[Any, Any]:
    """Two texts, lists or flat tensors in brief, from just before their first difference."""
    shown, dots = (CHARACTERS, "…") if isinstance(old, str) else (ITEMS, ["…"])
    alike = sum(takewhile(bool, map(eq, old, new))) if type(old) is type(new) else 0
    if alike > shown // 2:
        old, new = (dots + own[alike - shown // 6 :] for own in (old, new))
    return in_brief(old), in_brief(new)
