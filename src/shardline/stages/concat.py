"""`concat`: the shards of several stages, one after another. No row is copied."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Annotated, Self

import pyarrow as pa
from pydantic import Field, model_validator

from shardline.cluster.job import Site, Unit
from shardline.config.base import Name
from shardline.digests import digest_of
from shardline.errors import ConfigError
from shardline.formats.schema import schema_to_text
from shardline.lineage import Fingerprint
from shardline.stages.base.columns import with_digests
from shardline.stages.base.joining import Group, join
from shardline.stages.base.stage import Graph, Splits, SplitStage, Step
from shardline.stages.base.work import Draft, Work
from shardline.store import Output, Record
from shardline.tables import schema_of
from shardline.tables.writer import add_shard


class ConcatStage(SplitStage):
    key = "concat"

    concat: Annotated[tuple[Name, ...], Field(min_length=1)]
    label: Annotated[str, Field(min_length=1)] | None = None

    def follows(self, default: str) -> Sequence[str]:
        return self.concat

    def steps(self, inputs: Sequence[Splits], graph: Graph) -> list[Step]:
        """A split is made of the inputs that have it."""
        steps = []
        for split in self.chosen(dict.fromkeys(split for rows in inputs for split in rows)):
            own = {n: r[split] for n, r in zip(self.concat, inputs, strict=True) if split in r}
            stage = self.model_copy(update={"concat": tuple(own)})
            steps.append(Step(self.name, split, stage, tuple(own.values())))
        return steps

    def passing(self, inputs: Sequence[Splits]) -> Splits:
        return {
            split: next(r[split] for r in inputs if split in r) for own in inputs for split in own
        }

    def draft(self, work: Work) -> Draft:
        inputs = {name: work.rows(place) for place, name in enumerate(self.concat)}
        groups = [Group(r.output.schema or "", r.shards, name) for name, r in inputs.items()]
        output, narrow = join(
            work, groups, {f.name: f for r in inputs.values() for f in r.schema}.values()
        )
        names = [group.origin for group in groups for _ in group.shards]
        settings = {"label": self.label, "concat": self.concat} if self.label else {}
        if self.label:
            output = _labelled(work, output, self.label, [] if narrow else names)
        unknown = sum(rows.unknown for rows in inputs.values())
        run = min(len(work.missed), len(names))
        fingerprint = self.revised(Fingerprint()).with_settings(settings)
        lacking = len(names) - len(output.shards)
        return Draft(fingerprint, output, run + unknown, len(names) - run, unknown + lacking)

    @model_validator(mode="after")
    def _names_its_inputs_once(self) -> Self:
        if self.input:
            raise ValueError("`concat` names this stage's inputs. Remove `from`")
        if len(set(self.concat)) < len(self.concat):
            raise ValueError("`concat` lists a stage twice. To repeat its rows, use a map")
        return self


def _labelled(work: Work, output: Output, label: str, names: list[str]) -> Output:
    """Adds a column with the name of each shard's input. In a plan, `names` may be empty."""
    schema = schema_of(output)
    if label in schema.names:
        raise ConfigError(f"`label` is {label!r}, and the rows have such a column. Choose another.")
    given = output.shards[: len(names)]
    columns = [(name, shard.rows) for name, shard in zip(names, given, strict=True)]
    units = [Unit(digest_of("label", label, column), column, 0) for column in columns]
    shards = []
    for shard, record in zip(
        with_digests(work, given), work.derive(LabelJob(label), units), strict=True
    ):
        if shard and record:
            places = {name: shard.place(name) for name in shard.columns}
            shards.append(shard.with_columns(places | {label: record.shards[0].place(label)}))
    wider = schema_to_text(schema.append(pa.field(label, pa.string())))
    return Output(schema=wider, shards=tuple(shards))


@dataclass(frozen=True)
class LabelJob:
    label: str

    def __call__(self, column: tuple[str, int], site: Site) -> Record:
        return Record(shards=(add_shard(site.store, pa.table({self.label: pa.repeat(*column)})),))
