"""`export`: the same Arrow shards, now with a TFRecord file beside each."""

import json
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, Literal

from pydantic import Field, model_validator

from shardline.cluster.job import Site, Unit, name_rows
from shardline.config.base import Name, Section
from shardline.digests import digest_of
from shardline.formats import tfrecord
from shardline.lineage import Fingerprint
from shardline.stages.base.shardwise import Pass
from shardline.stages.base.stage import Graph, Splits, Stage, Step
from shardline.stages.base.work import Draft, Work
from shardline.store import FEATURES, Record, Shard
from shardline.tables import read_shard
from shardline.usercode.code import blame


class Export(Section):
    format: Literal["tfrecord"]
    round_floats: bool = False
    input: Name | None = Field(default=None, alias="from")

    @model_validator(mode="before")
    @classmethod
    def _from_name(cls, value: Any) -> Any:
        return {"format": value} if isinstance(value, str) else value


class ExportStage(Stage):
    key = "export"

    export: Export

    @property
    def section(self) -> str:
        return self.key

    def follows(self, default: str) -> Sequence[str]:
        return [self.export.input or default]

    def steps(self, inputs: Sequence[Splits], graph: Graph) -> list[Step]:
        return [Step(self.name, split, self, (step,)) for split, step in inputs[0].items()]

    def draft(self, work: Work) -> Draft:
        rows = work.rows()
        settings = {"encoder": tfrecord.VERSION, "round_floats": self.export.round_floats}
        text = json.dumps(tfrecord.describe(rows.schema), indent=2)
        fingerprint = self.revised(Fingerprint()).with_settings(settings)
        done = Pass.over(work, rows, fingerprint).run(ExportJob(self.export))
        if (draft := done.account()).unknown:
            return draft
        [described] = work.do(DescribeJob(), [Unit(digest_of("features", text), text, 0)])
        if not described:
            return replace(draft, unknown=1)
        files = tuple(replace(made.tfrecords[0], origin=s.origin) for s, made in done.known())
        return replace(draft, output=replace(rows.output, tfrecords=files, files=described.files))


@dataclass(frozen=True)
class ExportJob:
    export: Export

    def __call__(self, shard: Shard, site: Site) -> Record:
        with blame(f"on {name_rows(shard)}"):
            table = read_shard(site.store, shard)
            chunks = tfrecord.encode(table, round_floats=self.export.round_floats)
            blob = site.store.add_bytes(chunks, ".tfrecord")
        return Record(tfrecords=(Shard.whole(blob, blob.checksum, shard.rows),))


@dataclass(frozen=True)
class DescribeJob:
    """Stores the description of an export's features, as a file for other programs to read."""

    def __call__(self, description: str, site: Site) -> Record:
        return Record(files={FEATURES: site.store.add_bytes([description.encode()], ".json")})
