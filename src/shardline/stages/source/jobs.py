"""A source's work on one piece: files, a generator or a dataset on the Hub."""

from collections.abc import Iterable
from dataclasses import dataclass
from itertools import chain

import pyarrow as pa

from shardline import sources
from shardline.cluster.job import Site
from shardline.config import Source
from shardline.config.source import HubDataset
from shardline.formats.schema import empty_table
from shardline.store import Record
from shardline.tables.cuts import cut_by_content
from shardline.tables.writer import ShardWriter
from shardline.usercode.code import UserCode, blame
from shardline.usercode.randomness import seeded, with_rng
from shardline.usercode.yielded import as_tables


@dataclass(frozen=True)
class SurveyJob:
    source: Source

    def __call__(self, piece: sources.Piece, site: Site) -> Record:
        return Record(facts=sources.survey_facts(site.root, piece, self.source))


@dataclass(frozen=True)
class ReadJob:
    source: Source
    schema: pa.Schema

    def __call__(self, piece: sources.Piece, site: Site) -> Record:
        tables = sources.read(site.root, piece, self.source, self.schema)
        return _write(chain([empty_table(self.schema)], tables), self.source, site)


@dataclass(frozen=True)
class GenerateJob:
    """Runs a generator to its end. Its random numbers depend on its name and arguments alone."""

    source: Source

    def __call__(self, code: UserCode, site: Site) -> Record:
        built = code.build(site)
        seed = code.target, dict(code.args)
        with code.running(site), seeded(*seed), blame(f"in {code.target}"):
            tables = as_tables(built.target(**built.keywords, **with_rng(built.target, *seed)))
            return _write(sources.as_declared("its output", tables, self.source), self.source, site)


@dataclass(frozen=True)
class HubJob:
    source: Source

    def __call__(self, dataset: HubDataset, site: Site) -> Record:
        tables = sources.as_declared(dataset.huggingface, sources.read_hub(dataset), self.source)
        return _write(tables, self.source, site)


def _write(tables: Iterable[pa.Table], source: Source, site: Site) -> Record:
    by_content = source.cuts == "content"
    cut = cut_by_content if by_content else len
    writer = ShardWriter(site.store, source.shard_rows, cut=cut, by_column=by_content)
    rows = 0
    for table in tables:
        writer.write(table)
        rows += len(table)
        if site.source_rows and rows >= site.source_rows:
            break
    return writer.finish()
