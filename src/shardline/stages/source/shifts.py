"""Notices an edit that has shifted a file's later shards, which `cuts: content` would have kept."""

from collections.abc import Iterable, Sequence
from contextlib import closing, suppress
from itertools import accumulate, islice, pairwise

import numpy as np
import pyarrow as pa

from shardline import sources
from shardline.config import Source
from shardline.errors import ShardlineError
from shardline.formats.arrow import digest_column
from shardline.formats.schema import schema_from_text
from shardline.lineage import Fingerprint
from shardline.sources.readers import MEDIA
from shardline.stages.base.work import Draft, Work
from shardline.store import Shard
from shardline.tables import read_shard
from shardline.warning import warn

LOOK_BYTES = 16 << 20
LOOK_FILES = 3
PROBE_ROWS = 1000
PROBES = 4
PLACES = 8


def warn_of_shifts(work: Work, source: Source, pieces: Sequence[sources.Piece], now: Draft) -> None:
    """A run looks where the shards begin to differ. A plan looks at the top of a local file."""
    if source.cuts == "content" or not work.missed or work.force:
        return
    last = work.store.latest(work.project.name, work.step.name, work.step.split)
    if last is None:
        return
    before, files = Fingerprint.from_json(last.fingerprint), now.fingerprint.files
    if before.settings != Fingerprint.from_json(now.fingerprint.to_json()).settings:
        return
    named = ((work.project.portable(p.name), p) for p in pieces if p.format not in MEDIA)
    edited = ((name, p) for name, p in named if before.files.get(name, files[name]) != files[name])
    for name, piece in islice(edited, LOOK_FILES):
        old, new = ([s for s in each.shards if s.origin == name] for each in (last, now.output))
        kept = sum(accumulate((a.digest == b.digest for a, b in zip(old, new, strict=False)), min))
        if len(old) - kept < 2 or not (new or piece.files[0].etag is None):
            continue
        with suppress(ShardlineError):  # if it matters, the run will raise it
            if new:
                rows = _head(read_shard(work.store, shard) for shard in new[kept:])
            else:
                schema = schema_from_text(last.schema or "")
                with closing(sources.read(work.project.root, piece, source, schema)) as tables:
                    rows = _head(tables)
            if rows and _is_shifted(work, old[kept:], rows):
                warn(
                    f"rows were added to or removed from the middle of {name}, which shifts its "
                    "later shards, so every stage redoes them. With `source.cuts: content`, such "
                    "an edit redoes one or two shards. Setting it rebuilds the source once."
                )
                return


def _head(tables: Iterable[pa.Table]) -> pa.Table | None:
    taken, size = [], 0
    for table in tables:
        taken.append(table)
        if (size := size + table.nbytes) >= LOOK_BYTES and len(taken) > 1:
            break
    return pa.concat_tables(taken) if taken else None


def _is_shifted(work: Work, old: Sequence[Shard], new: pa.Table) -> bool:
    """Whether a shard's first rows have left their place for one where no shard begins."""
    starts = [0, *accumulate(shard.rows for shard in old)]
    seen = [(shard, start) for shard, start in zip(old, starts, strict=False) if start < len(new)]
    for (previous, before), (shard, start) in list(pairwise(seen))[-PROBES:]:
        probe = read_shard(work.store, shard)[: min(PROBE_ROWS, len(new) - start)]
        if probe.schema != new.schema or _lies_at(probe, new, start):
            continue
        if _lies_at(read_shard(work.store, previous), new, before):
            continue  # the first edit is in this shard
        places = _places(probe, new)
        nearest = places[np.argsort(abs(places - start))[:PLACES]]
        if any(place not in starts and _lies_at(probe, new, place) for place in nearest.tolist()):
            return True
    return False


def _places(probe: pa.Table, table: pa.Table) -> np.ndarray:
    """The rows of `table` that may equal the probe's first."""
    import pyarrow.compute as pc  # slow to import, and most plans compare nothing

    fits = np.ones(len(table), bool)
    for first, column in zip(probe[:1].columns, table.columns, strict=True):
        with suppress(pa.ArrowException):  # as for a nested type
            fits &= pc.is_in(column, first.combine_chunks()).to_numpy()
    return np.flatnonzero(fits)


def _lies_at(probe: pa.Table, table: pa.Table, start: int) -> bool:
    pairs = zip(probe.columns, table.slice(start, len(probe)).columns, strict=True)
    return all(digest_column(one) == digest_column(other) for one, other in pairs)
