"""A step's output as it is put together from the records of its units."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import pyarrow as pa

from shardline.cluster.job import Unit
from shardline.digests import digest_of
from shardline.errors import DataError
from shardline.formats.schema import schema_from_text, schema_to_text, unify
from shardline.lineage import Fingerprint
from shardline.stages.base.work import Work
from shardline.stages.builtin import ConformJob
from shardline.store import Output, Record, Shard


@dataclass(frozen=True)
class Draft:
    """What a step gives. In a plan it lacks the `unknown` shards that are still to be made."""

    fingerprint: Fingerprint
    output: Output
    shards_run: int
    shards_reused: int
    unknown: int = 0


@dataclass(frozen=True)
class Part:
    """A unit's record, and the place in the source where its rows began."""

    record: Record
    origin: str
    first_row: int | None

    def shards(self) -> Iterator[Shard]:
        row = self.first_row
        for shard in self.record.shards:
            yield replace(shard, origin=self.origin, first_row=row)
            row = None if row is None else row + shard.rows


def join(parts: Sequence[Part], work: Work) -> tuple[Output, int]:
    """The parts' shards in order, all under one schema, and how many a plan has yet to widen."""
    schema = _one_schema([part for part in parts if part.record.shards] or parts[:1])
    text = schema_to_text(schema)
    fits = {kind: schema_from_text(kind) == schema for kind in _schemas(parts)}
    shards = [(shard, fits[part.record.schema or ""]) for part in parts for shard in part.shards()]
    narrow = [shard for shard, fit in shards if not fit]
    units = [Unit(digest_of("conform", s.digest, text), s, s.blob.size) for s in narrow]
    widened = iter(work.do(ConformJob(schema), units))
    joined = []
    for shard, fit in shards:
        if fit:
            joined.append(shard)
        elif record := next(widened):
            joined.append(
                replace(shard, blob=record.shards[0].blob, digest=record.shards[0].digest)
            )
    set_aside = (replace(s, origin=part.origin) for part in parts for s in part.record.set_aside)
    output = Output(schema=text, shards=tuple(joined), set_aside=tuple(set_aside))
    return output, len(shards) - len(joined)


def _schemas(parts: Sequence[Part]) -> dict[str, str]:
    """Each distinct schema, with the first source file that gave it."""
    origins: dict[str, str] = {}
    for part in parts:
        origins.setdefault(part.record.schema or "", part.origin)
    return origins


def _one_schema(parts: Sequence[Part]) -> pa.Schema:
    schema = pa.schema([])
    for text, origin in _schemas(parts).items():
        try:
            schema = unify([schema, schema_from_text(text)])
        except DataError as error:
            raise DataError(f"on reaching the rows of {origin}: {error}") from None
    return schema
