"""A step's output as it is put together from the shards of its units, under one schema."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass

import pyarrow as pa

from shardline.cluster.job import Site, Unit, name_rows
from shardline.digests import digest_of
from shardline.errors import DataError
from shardline.formats.schema import schema_from_text, schema_to_text, unify
from shardline.stages.base.work import Work
from shardline.store import Output, Record, Shard
from shardline.tables import inherit, rewrite
from shardline.usercode.code import blame


@dataclass(frozen=True)
class Group:
    """Shards of one schema. `origin` says where their rows began."""

    schema: str
    shards: Sequence[Shard]
    origin: str


def placed(shards: Iterable[Shard], origin: str, first_row: int | None) -> Iterator[Shard]:
    """Shards that follow each other from `first_row` of a source file."""
    for shard in shards:
        yield shard.at(origin, first_row)
        first_row = None if first_row is None else first_row + shard.rows


def join(work: Work, groups: Sequence[Group], more: Iterable[pa.Field] = ()) -> tuple[Output, int]:
    """The groups' shards in order, and how many a plan has yet to widen.

    The result has `more` columns, even if no shard does.
    """
    try:
        schema = _one_schema([group for group in groups if group.shards] or groups[:1])
    except DataError:
        if not work.is_partial:
            raise
        return Output(schema=schema_to_text(pa.schema([]))), sum(len(g.shards) for g in groups)
    schema = pa.schema([*schema, *(field for field in more if field.name not in schema.names)])
    text = schema_to_text(schema)
    fits = {kind: schema_from_text(kind) == schema for kind in _schemas(groups)}
    shards = [(shard, fits[group.schema]) for group in groups for shard in group.shards]
    narrow = [shard for shard, fit in shards if not fit]
    units = [Unit(digest_of("conform", s.digest, text), s, s.size) for s in narrow]
    widened = iter(work.derive(ConformJob(schema), units))
    joined = []
    for shard, fit in shards:
        if fit:
            joined.append(shard)
        elif record := next(widened):
            joined += placed([inherit(record.shards[0], shard)], shard.origin, shard.first_row)
    return Output(schema=text, shards=tuple(joined)), len(shards) - len(joined)


@dataclass(frozen=True)
class ConformJob:
    """Widens a shard whose stage gave wider types, or more columns, elsewhere."""

    schema: pa.Schema

    def __call__(self, shard: Shard, site: Site) -> Record:
        with blame(f"on {name_rows(shard)}"):
            return Record(shards=(rewrite(site.store, shard, self.schema),))


def _schemas(groups: Sequence[Group]) -> dict[str, str]:
    """Each distinct schema, with the first source file that gave it."""
    origins: dict[str, str] = {}
    for group in groups:
        origins.setdefault(group.schema, group.origin)
    return origins


def _one_schema(groups: Sequence[Group]) -> pa.Schema:
    schema = pa.schema([])
    for text, origin in _schemas(groups).items():
        try:
            schema = unify([schema, schema_from_text(text)])
        except DataError as error:
            raise DataError(f"on reaching the rows of {origin}: {error}") from None
    return schema
