"""A source's work on one piece: files, a generator, a dataset on the Hub or rows from memory."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, replace
from typing import Any

import pyarrow as pa

from shardline import sources
from shardline.cluster.job import Site
from shardline.config import Source
from shardline.config.source import HubDataset
from shardline.digests import digest_of
from shardline.formats.schema import empty_table, schema_to_text
from shardline.lineage.importing.captured import steady
from shardline.stages.source.series import FILE_ROWS, joined_facts
from shardline.store import Record, Shard
from shardline.tables import read_shard
from shardline.tables.cuts import cut_by_content
from shardline.tables.writer import ShardWriter
from shardline.usercode.code import UserCode, blame
from shardline.usercode.randomness import seeded, with_rng
from shardline.usercode.yielded import as_tables

SPANS = "spans"
"""The name under `facts` of what a scan found."""


def piece_key(kind: str, settings: Mapping[str, Any], piece: sources.Piece) -> str:
    places = [file.place and file.place.to_json() for file in piece.files]
    return digest_of(kind, settings, piece.digest, *(places if any(places) else ()))


def read_key(survey_key: str, source: Source, schema: str) -> str:
    return digest_of("read", survey_key, source.shard_rows, schema)


@dataclass(frozen=True)
class ScanJob:
    source: Source

    def __call__(self, piece: sources.Piece, site: Site) -> Record:
        spans = sources.scan(site.root, piece, self.source)
        return Record(facts={SPANS: list(map(vars, spans))})


@dataclass(frozen=True)
class SurveyJob:
    """With `reads_too`, it files the rows that it parses as a read under the piece's own types.

    Those are mostly the types that all pieces agree on, and the read is then found done.
    """

    source: Source
    reads_too: bool

    def __call__(self, piece: sources.Piece, site: Site) -> Record:
        if isinstance(piece, sources.Series):
            members = piece.loaded(site.root)
            each = (sources.survey_facts(site.root, member, self.source) for member in members)
            return Record(facts=joined_facts(each))
        source, writer = self.source, _writer(self.source, site)
        sink = writer.write if self.reads_too and not site.source_rows else None
        facts = sources.survey_facts(site.root, piece, source, sink)
        if writer.rows == facts.get(sources.ROWS):
            schema = sources.own_schema(sources.Survey.from_json(facts[sources.SURVEY]), source)
            own_key = piece_key("survey", sources.reader_settings(source), piece)
            site.store.commit(read_key(own_key, source, schema_to_text(schema)), writer.finish())
        return Record(facts=facts)


@dataclass(frozen=True)
class ReadJob:
    source: Source
    schema: pa.Schema

    def __call__(self, piece: sources.Piece, site: Site) -> Record:
        is_series = isinstance(piece, sources.Series)
        counts: list[int] = []

        def tables() -> Iterator[pa.Table]:
            yield empty_table(self.schema)
            for member in piece.loaded(site.root) if isinstance(piece, sources.Series) else [piece]:
                counts.append(0)
                for table in sources.read(site.root, member, self.source, self.schema):
                    counts[-1] += len(table)
                    yield table

        record = _write(tables(), self.source, site)
        return replace(record, facts={FILE_ROWS: counts}) if is_series else record


@dataclass(frozen=True)
class GenerateJob:
    """Runs a generator to its end. Its random numbers depend on its name and arguments alone."""

    source: Source

    def __call__(self, code: UserCode, site: Site) -> Record:
        return generate(code, self.source, site, {})


def generate(code: UserCode, source: Source, site: Site, files: Mapping[str, str]) -> Record:
    """`files` has the name and the path of the file that the generator is called for, if any."""
    built = code.build(site)
    seed = steady(code.target), dict(code.args), *files
    where = " on ".join([f"in {code.target}", *files])
    with code.running(site, files.values()), seeded(*seed), blame(where):
        keywords = built.keywords | with_rng(built.target, *seed)
        tables = as_tables(built.target(*files.values(), **keywords))
        return _write(sources.as_declared("its output", tables, source), source, site)


@dataclass(frozen=True)
class HubJob:
    source: Source

    def __call__(self, dataset: HubDataset, site: Site) -> Record:
        tables = sources.as_declared(dataset.huggingface, sources.read_hub(dataset), self.source)
        return _write(tables, self.source, site)


@dataclass(frozen=True)
class MemoryJob:
    source: Source

    def __call__(self, shard: Shard, site: Site) -> Record:
        tables = sources.as_declared("the data", [read_shard(site.store, shard)], self.source)
        return _write(tables, self.source, site)


def _writer(source: Source, site: Site) -> ShardWriter:
    by_content = source.cuts == "content"
    cut = cut_by_content if by_content else len
    return ShardWriter(site.store, source.shard_rows, cut=cut, by_column=by_content)


def _write(tables: Iterable[pa.Table], source: Source, site: Site) -> Record:
    writer = _writer(source, site)
    for table in tables:
        writer.write(table)
        if site.source_rows and writer.rows >= site.source_rows:
            break
    return writer.finish()
