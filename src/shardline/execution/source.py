"""A source's work on one piece."""

from dataclasses import dataclass

import pyarrow as pa

from shardline import sources
from shardline.config import Source
from shardline.execution.job import Site
from shardline.execution.writer import ShardWriter
from shardline.store import Record

SURVEY = "survey"


@dataclass(frozen=True)
class SurveyJob:
    source: Source

    def __call__(self, piece: sources.Piece, site: Site) -> Record:
        return Record(facts={SURVEY: sources.survey(site.root, piece, self.source)})


@dataclass(frozen=True)
class ReadJob:
    source: Source
    schema: pa.Schema

    def __call__(self, piece: sources.Piece, site: Site) -> Record:
        writer = ShardWriter(site.store, self.source.shard_rows)
        writer.write(self.schema.empty_table())
        for table in sources.read(site.root, piece, self.source, self.schema):
            writer.write(table)
        return writer.finish()
