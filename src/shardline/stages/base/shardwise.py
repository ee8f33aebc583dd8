"""A job's pass over each shard of a step's input, and the output that comes of it."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cache, cached_property

import pyarrow as pa

from shardline.cluster.job import Job, Unit
from shardline.digests import digest_of
from shardline.formats.schema import schema_from_text, schema_to_text
from shardline.lineage import Fingerprint
from shardline.stages.base.columns import digested, require_columns, with_digests
from shardline.stages.base.joining import Group, join, placed
from shardline.stages.base.relay import Records
from shardline.stages.base.stage import SplitStage
from shardline.stages.base.work import Draft, Rows, Work
from shardline.store import COUNTS, Output, Record, Shard
from shardline.tables import inherit

REUSED = "rows reused"
"""The name under a record's `facts` of how many rows its job took from earlier results."""


@dataclass
class Pass:
    """A unit for each known shard of `rows`. With `reads`, a unit holds those columns alone."""

    work: Work
    rows: Rows
    reads: Sequence[str] | None
    fingerprint: Fingerprint
    units: list[Unit]
    records: list[Record | None]

    @classmethod
    def over(
        cls,
        work: Work,
        rows: Rows,
        fingerprint: Fingerprint,
        reads: Sequence[str] | None = None,
        also: Sequence[str] = (),
    ) -> "Pass":
        """A pass that is yet to be run. A shard's digest covers its schema, so its key does too.

        `also` stands for whatever else decides the results, such as fitted values.
        """
        if reads is not None:
            rows = digested(work, require_columns(rows, reads, "reads"))
        given = [shard.only(reads) for shard in rows.shards] if reads else rows.shards
        stage = fingerprint.digest
        units = [Unit(digest_of(stage, also, s.digest), s, s.size) for s in given]
        return cls(work, rows, reads, fingerprint, units, [None] * len(units))

    def run(self, job: Job) -> "Pass":
        def hand_on(records: Records) -> None:
            for offer in self.work.relay.followers if records else ():
                offer(self._part(records))

        self.records = self.work.do(job, self.units, hand_on)
        return self

    @classmethod
    def of_parts(cls, parts: Sequence["Pass"]) -> "Pass":
        """Parts of one step's passes, whose rows have the same schema, as one."""
        return replace(
            parts[0],
            rows=parts[0].rows.knowing([shard for part in parts for shard in part.rows.shards]),
            units=[unit for part in parts for unit in part.units],
            records=[record for part in parts for record in part.records],
        )

    def _part(self, records: Records) -> "Pass":
        """The same pass over just the shards that these records are for."""
        found = {place: records[key] for key in records for place in self._places[key]}
        places = sorted(found)
        return replace(
            self,
            rows=self.rows.knowing([self.rows.shards[place] for place in places]),
            units=[self.units[place] for place in places],
            records=[found[place] for place in places],
        )

    @cached_property
    def _places(self) -> dict[str, list[int]]:
        places = defaultdict(list)
        for place, unit in enumerate(self.units):
            places[self.work.filed[unit.key]].append(place)
        return places

    def known(self) -> Iterator[tuple[Shard, Record]]:
        """The input's whole shards, each with its record."""
        pairs = zip(self.rows.shards, self.records, strict=True)
        return ((shard, record) for shard, record in pairs if record)

    def account(self) -> Draft:
        """The draft with its counts, and with no output yet."""
        shards_run = rows_run = 0
        for unit, record in zip(self.units, self.records, strict=True):
            if unit.key in self.work.missed:
                shards_run += 1
                rows_run += unit.input.rows - (record.facts.get(REUSED, 0) if record else 0)
        return Draft(
            self.fingerprint,
            Output(),
            shards_run + self.rows.unknown,
            len(self.units) - shards_run,
            self.rows.unknown + self.records.count(None),
            rows_run,
            self.rows.output.rows - rows_run,
            counts=sum((Counter(made.facts.get(COUNTS)) for _, made in self.known()), Counter()),
        )

    def waiting(self) -> Draft:
        """In a plan: the draft of a step that has more to do before any of its shards is known."""
        unknown = max(1, self.rows.unknown + len(self.units))
        return replace(
            self.account(), output=Output(schema=self.rows.output.schema), unknown=unknown
        )

    def set_aside(self) -> tuple[Shard, ...]:
        def whole(bad: Shard, given: Shard) -> Shard:
            names = dict.fromkeys([*given.columns, *bad.columns]) if self.reads else None
            return replace(inherit(bad, given, names), origin=given.origin)

        return tuple(whole(bad, shard) for shard, made in self.known() for bad in made.set_aside)

    def reshaped(self, remove: Sequence[str] = (), known: Iterable[pa.Field] = ()) -> Draft:
        """The draft of a step whose records hold its new shards.

        With `reads`, the input's other columns join them, less those to `remove`. The `known`
        columns are there even if no row is.
        """

        @cache
        def layout(made: str) -> tuple[str, list[str] | None]:
            if self.reads is None:
                return made, None
            schema = _beside(self.rows.schema, schema_from_text(made), self.reads, remove)
            return schema_to_text(schema), schema.names

        groups = []
        for given, record in self.known():
            schema, names = layout(record.schema or "")
            shards = (inherit(shard, given, names) for shard in record.shards)
            first_row = given.first_row if record.rows == given.rows else None
            groups.append(Group(schema, [*placed(shards, given.origin, first_row)], given.origin))
        draft, undigested = self.account(), 0
        if self.reads is not None:
            groups, undigested = self._digested(groups)
        output, narrow = join(self.work, groups, known)
        return replace(
            draft,
            output=replace(output, set_aside=self.set_aside()),
            unknown=draft.unknown + undigested + narrow,
        )

    def _digested(self, groups: list[Group]) -> tuple[list[Group], int]:
        found = with_digests(self.work, [shard for group in groups for shard in group.shards])
        each = iter(found)
        known = [
            replace(group, shards=[shard for _ in group.shards if (shard := next(each))])
            for group in groups
        ]
        return known, found.count(None)


class ShardwiseStage(SplitStage):
    """A stage that makes each shard of one shard alone, and so can start on a part of its input."""

    overlap: bool = True

    def run_pass(self, work: Work) -> Pass:
        raise NotImplementedError

    def gather(self, done: Pass) -> Draft:
        """What comes of its pass, or of a part of it."""
        raise NotImplementedError

    def draft(self, work: Work) -> Draft:
        return self.gather(self.run_pass(work))


def not_begun(work: Work, rows: Rows, fingerprint: Fingerprint) -> Draft:
    """In a plan: the draft of a step that cannot tell any shard's key yet."""
    return Pass.over(work, rows.knowing([]), fingerprint).waiting()


def _beside(
    given: pa.Schema, made: pa.Schema, reads: Sequence[str], remove: Sequence[str]
) -> pa.Schema:
    """The columns in the order that they would have if the function had got them all."""
    returned = dict(zip(made.names, made.types, strict=True))
    kept = {
        field.name: field.type
        for field in given
        if field.name not in remove and (field.name in returned or field.name not in reads)
    }
    return pa.schema(kept | returned)
