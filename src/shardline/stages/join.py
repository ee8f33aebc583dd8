"""`join`: gives each row the columns of the rows that have its key on another side.

The other side is indexed by partitions of its keys' hashes, and each shard looks its rows up
there. So rows keep their order, and a shard whose matches are unchanged keeps its digest.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Literal

import numpy as np
import pyarrow as pa
from pydantic import Field

from shardline.cluster.job import Site
from shardline.config.base import Name, Section, SomeNames
from shardline.digests import digest_of
from shardline.errors import ConfigError
from shardline.formats.casting import without_views
from shardline.formats.schema import conform, is_bytes, is_text, schema_to_text, unify
from shardline.formats.shapes import with_nulls
from shardline.lineage import Fingerprint
from shardline.stages.base.columns import require_columns
from shardline.stages.base.exchanging import digest_of_pass, index_of
from shardline.stages.base.selecting import KEEP, Verdict, picked, say
from shardline.stages.base.shardwise import Pass, not_begun
from shardline.stages.base.stage import Graph, Splits, SplitStage, Step, require_splits
from shardline.stages.base.work import Draft, Rows, Work
from shardline.store import REASON, Record, Shard, Store
from shardline.tables import Given, ShardWriter, read_shard
from shardline.tables.exchange import Entries, Index
from shardline.tables.hashing import hash_keys
from shardline.tables.reading import RowNumbers, read_rows, take
from shardline.warning import count, warn

BYTES_AT_ONCE = 32 << 20
_NO_MATCH = -1
_ADDING = ("left", "inner")  # the kinds of join that add columns


class Join(Section):
    other: Name = Field(alias="with")
    on: SomeNames
    how: Literal["left", "inner", "semi", "anti"] = "left"


class JoinStage(SplitStage):
    key = "join"

    join: Join

    def follows(self, default: str) -> Sequence[str]:
        return [self.input or default, self.join.other]

    def steps(self, inputs: Sequence[Splits], graph: Graph) -> list[Step]:
        """A side that has one split serves every split of the other."""
        own, other = inputs
        splits = self.chosen(other if len(own) == 1 < len(other) else own)
        require_splits(splits if len(other) > 1 else [], other)

        def sides(split: str) -> tuple[Step, ...]:
            return tuple(side.get(split) or next(iter(side.values())) for side in inputs)

        return [Step(self.name, split, self, sides(split)) for split in splits]

    def passing(self, inputs: Sequence[Splits]) -> Splits:
        own, other = inputs
        return {} if len(own) == 1 < len(other) else own

    def draft(self, work: Work) -> Draft:
        join, on = self.join, list(dict.fromkeys(self.join.on))
        rows = require_columns(work.rows(), on, "join.on")
        other = require_columns(work.rows(1), on, f"join.on, for {join.other},")
        fingerprint = self.revised(Fingerprint()).with_settings({"on": on, "how": join.how})
        if other.unknown:
            return not_begun(work, rows, fingerprint)
        added = pa.schema(f for f in other.schema if f.name not in on and join.how in _ADDING)
        try:
            keys = pa.schema({name: self._key_type(name, rows, other) for name in on})
        except ConfigError:
            if not work.is_partial:
                raise
            return not_begun(work, rows, fingerprint)
        if clashes := [name for name in added.names if name in rows.schema.names]:
            raise ConfigError(
                f"both sides have the column {', '.join(map(repr, clashes))}. Add it to `on`, or "
                "rename or remove it on one side in an earlier stage."
            )
        if not other.schema.names:
            warn(f"{work.step.inputs[1]} has no rows, so its columns are unknown and not added.")
        indexed = self.revised(Fingerprint()).with_settings({"join keys": schema_to_text(keys)})
        summaries = Pass.over(work, other, indexed, on).run(KeyJob(keys))
        if (index := index_of(summaries)) is None:
            return not_begun(work, rows, fingerprint)
        shards = [shard.only(added.names) for shard in summaries.rows.shards if added.names]
        side = digest_of(digest_of_pass(summaries), [s.digest for s in shards], str(added))
        done = Pass.over(work, rows, fingerprint, on, [side])
        return self._draft(done.run(JoinJob(join.how, keys, index, added, shards)), added)

    def _draft(self, done: Pass, added: pa.Schema) -> Draft:
        how, other = self.join.how, done.work.step.inputs[1]
        verdicts = [Verdict(s, made.facts[KEEP], _said(made)) for s, made in done.known()]
        if how == "anti":
            return picked(done, f"has a match in {other}", verdicts, kept=False)
        if verdicts and not done.account().unknown and not any(v.kept for v in verdicts):
            warn(f"no row of {done.work.step.split} has a match in {other}. Check `on`.")
        reason = f"has no match in {other}"
        if how == "semi":
            return picked(done, reason, verdicts)
        draft, names = done.reshaped(known=[*done.rows.schema, *added]), done.rows.schema.names
        lost = (verdict.rows(names, kept=False) for verdict in verdicts if how == "inner")
        if dropped := tuple(filter(None, lost)):
            output = replace(draft.output, dropped=dropped, facts={REASON: reason})
            return replace(draft, output=output, rows_dropped=output.rows_dropped)
        return draft

    def _key_type(self, name: str, *sides: Rows) -> pa.DataType:
        """Types of one family, such as int32 and int64, are compared as the wider.

        A side with no rows has no say, since a CSV file that is only a header makes text of all.
        """
        kinds = [side.schema.field(name).type if side.output.rows else pa.null() for side in sides]
        if len({_family(without_views(kind)) for kind in kinds} - {"null"}) > 1:
            raise ConfigError(
                f"the key {name!r} is {kinds[0]} here and {kinds[1]} in {self.join.other}. Give "
                "both one type, under a source's `types` or in an earlier stage."
            )
        return unify(pa.schema({name: kind}) for kind in kinds).field(0).type


def _said(record: Record) -> Shard | None:
    return next(iter(record.matches), None)


def _family(kind: pa.DataType) -> str:
    tests = pa.types.is_integer, pa.types.is_floating, pa.types.is_decimal, is_text, is_bytes
    zone = getattr(kind, "tz", None)
    general = f"timestamp in {zone}" if pa.types.is_timestamp(kind) else str(kind)
    return next((test.__name__ for test in tests if test(kind)), general)


def _entries(table: pa.Table, keys: pa.Schema) -> Entries:
    """The keys' hashes, in the order of the rows. As in SQL, a key with a null matches nothing."""
    is_whole = np.all([c.is_valid().to_numpy(zero_copy_only=False) for c in table.columns], axis=0)
    rows = np.flatnonzero(is_whole)
    hashes = hash_keys(conform(take(table, rows), keys))
    return Entries(hashes[:, 0], rows, hashes[:, 1])


@dataclass(frozen=True)
class KeyJob:
    keys: pa.Schema

    def __call__(self, shard: Shard, site: Site) -> Record:
        return _entries(read_shard(site.store, shard), self.keys).sorted().record(site.store)


@dataclass(frozen=True)
class JoinJob:
    """Joins a shard. Its record's `matches` holds a verdict that says which rows have a match."""

    how: str
    keys: pa.Schema
    index: Index
    added: pa.Schema
    others: Sequence[Shard]

    def __call__(self, shard: Shard, site: Site) -> Record:
        store = site.store
        given = Given.read(store, shard)
        rows, matches = self._pairs(store, _entries(given.table, self.keys))
        counts = np.bincount(rows, minlength=shard.rows)
        count("rows unmatched", int((counts == 0).sum()))
        said = () if counts.all() else (say(store, counts > 0),)
        record = Record(matches=said, facts={KEEP: int((counts > 0).sum())})
        if self.how not in _ADDING:
            return record
        count("rows multiplied", int((counts > 1).sum()))
        if self.how == "left":
            unmatched = np.flatnonzero(counts == 0)
            places = np.searchsorted(rows, unmatched)
            rows = np.insert(rows, places, unmatched)
            matches = np.insert(matches, places, _NO_MATCH)
        writer = ShardWriter(store, given=given)
        at_once = self._rows_at_once(given.table)
        for start in range(0, max(len(rows), 1), at_once):
            own = rows[start : start + at_once]
            table = take(given.table, own)
            for field, column in self._columns(store, matches[start : start + at_once]):
                table = table.append_column(field, column)
            writer.write(table, own)
        return replace(writer.finish(), matches=record.matches, facts=record.facts)

    def _rows_at_once(self, keys: pa.Table) -> int:
        """As many rows as fit in memory, since each lot may open every shard of the other side."""
        theirs = sum(s.size for s in self.others) / max(1, sum(s.rows for s in self.others))
        return max(1, int(BYTES_AT_ONCE / (64 + theirs + keys.nbytes / len(keys))))

    def _pairs(self, store: Store, own: Entries) -> tuple[RowNumbers, RowNumbers]:
        """Each row with each of its matches, in order. A semi or anti join needs only the first."""
        assert own.check is not None
        pairs = [np.empty((2, 0), np.int64)]
        for entries, found, firsts, ends in self.index.find(store, own.hash):
            assert entries.check is not None
            is_alone = entries.check[firsts] == own.check[found]
            counts = ends - firsts if self.how in _ADDING else np.where(is_alone, 1, ends - firsts)
            asking = np.repeat(found, counts)
            places = np.arange(len(asking)) + np.repeat(firsts - np.cumsum(counts) + counts, counts)
            same = entries.check[places] == own.check[asking]
            pairs.append(np.stack([own.row[asking[same]], entries.row[places[same]]]))
        rows, matches = np.concatenate(pairs, axis=1)
        order = np.argsort(rows, kind="stable")
        return rows[order], matches[order]

    def _columns(self, store: Store, matches: RowNumbers) -> Iterator[tuple[pa.Field, pa.Array]]:
        is_none = matches == _NO_MATCH
        if is_none.all() or not self.added.names:
            return ((field, pa.nulls(len(matches), field.type)) for field in self.added)
        table = read_rows(store, self.others, matches[~is_none])
        return zip(self.added, (with_nulls(own, is_none) for own in table.columns), strict=True)
