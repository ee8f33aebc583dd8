"""Finds the files that nothing needs, and removes them."""

import time
from collections.abc import Iterable, Sequence
from contextlib import nullcontext
from dataclasses import dataclass, field

from shardline.errors import StoreError
from shardline.store import replacements
from shardline.store.claims import Claims, give_notice, lease_of
from shardline.store.documents import Manifest
from shardline.store.layout import (
    BLOBS,
    CHECKPOINTS,
    CLAIMS,
    INDEXES,
    LEASES,
    MANIFESTS,
    RECORDS,
    SCRATCH,
    SHELVES,
)
from shardline.store.leases import Pulse, holding, leases, live
from shardline.store.store import Store
from shardline.store.upkeep.catalog import Catalog
from shardline.store.upkeep.needs import claimed_files, needed_files

REMOVED_AT_ONCE = 1000
# In this order, a collection that is cut short leaves no document without its blobs.
_COLLECTED = (INDEXES, CHECKPOINTS, SHELVES, RECORDS, MANIFESTS, BLOBS, SCRATCH)


@dataclass(frozen=True)
class Tally:
    files: int
    bytes: int


@dataclass(frozen=True)
class Collection:
    """What was removed, or in a dry run would be, in all and by folder.

    `left` is garbage that stays because of `live_runs` and `readers`. Some may be work in progress.
    `doubts` say why a config's own version could not be told, so that more was kept.
    """

    dry_run: bool
    removed: Tally
    by_folder: dict[str, Tally]
    kept: Tally
    left: Tally
    live_runs: list[str]
    doubts: list[str] = field(default_factory=list)
    readers: list[str] = field(default_factory=list)


def collect(
    store: Store, *, keep: int, grace_seconds: float, dry_run: bool, wanted: Sequence[Manifest] = ()
) -> Collection:
    """Remove all but each stage's last `keep` versions, and unfinished work that can resume.

    Tagged versions stay too, and the `wanted` ones, also those whose manifests were never stored.
    So does all that live runs and readers claim: `claims` says why the order here matters.
    """
    store.check_exists()
    pulse = Pulse()
    with nullcontext() if dry_run else holding(store, "gc", pulse=pulse) as own:
        runs = live(store, "run", own)
        if not dry_run:
            give_notice(store, [run for run in runs if run.has_claims])
        if not (runs or dry_run):
            replacements.finish(store)
        claims = Claims.of(store, runs)
        files = {path: entry for area in _COLLECTED for path, entry in store.ours(area).items()}
        catalog = Catalog.of(store)
        readers = live(store, "read", own)
        claims |= Claims.of(store, readers)
        since = time.time() - grace_seconds
        needed = needed_files(catalog, files, keep, wanted, since)
        claimed = claimed_files(catalog, files, claims)
        garbage = [path for path in files if path not in needed and path not in claimed]
        removed = _of_the_dead(store, own)
        if not dry_run:
            store.files.remove(removed)
        for start in range(0, len(garbage), REMOVED_AT_ONCE):
            if blind := [run for run in runs + live(store, "run", own) if not run.has_claims]:
                runs = list({run.path: run for run in runs + blind}.values())
                break
            if not dry_run and pulse.has_lapsed():
                raise StoreError(
                    "`gc` was suspended for so long that runs may have stopped waiting for it, so "
                    "it removed no more. Run it again."
                )
            some = garbage[start : start + REMOVED_AT_ONCE]
            removed |= {path: files[path].size for path in some}
            if not dry_run:
                store.files.remove(some)
    by_folder = {
        area.folder: _tally(size for path, size in removed.items() if area.match(path))
        for area in (*_COLLECTED, LEASES, CLAIMS)
    }
    return Collection(
        dry_run=dry_run,
        removed=_tally(removed.values()),
        by_folder=by_folder,
        kept=_tally(entry.size for path, entry in files.items() if path in needed),
        left=_tally(files[path].size for path in files.keys() - needed - removed.keys()),
        live_runs=list(map(str, runs)),
        readers=list(dict.fromkeys(map(str, readers))),
    )


def _of_the_dead(store: Store, own: str | None) -> dict[str, int]:
    """The sizes of dead leases, and of claims whose lease, written before them, is dead or gone."""
    claims, found = store.ours(CLAIMS), leases(store, own)
    alive = {lease.path for lease in found if lease.is_live}
    return {lease.path: 0 for lease in found if not lease.is_live} | {
        path: entry.size for path, entry in claims.items() if lease_of(path) not in alive
    }


def _tally(sizes: Iterable[int]) -> Tally:
    listed = list(sizes)
    return Tally(len(listed), sum(listed))
