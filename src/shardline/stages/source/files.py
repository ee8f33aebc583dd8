"""A source's files: surveyed for their column types, then read."""

import threading
from dataclasses import replace
from functools import cached_property

import pyarrow as pa

from shardline.cluster.job import Unit
from shardline.config import Source
from shardline.digests import digest_of
from shardline.formats.schema import schema_to_text
from shardline.lineage import Fingerprint
from shardline.sources import (
    SURVEY,
    Discovered,
    Piece,
    agree,
    empty_files,
    passed_over,
    reader_settings,
    text_columns,
)
from shardline.stages.base.work import Draft, Work
from shardline.stages.source.drafting import source_draft
from shardline.stages.source.jobs import ReadJob, SurveyJob
from shardline.store import Record
from shardline.warning import warn


class Files:
    """Reads the splits of one source. They share a survey, since they share their column types."""

    def __init__(self, source: Source, pieces: dict[str, list[Piece]]) -> None:
        self._source = source
        self._pieces = pieces
        self._lock = threading.Lock()
        self._schemas: dict[str, pa.Schema | None] | None = None
        self._surveyed_now: set[str] = set()
        self._text_columns: list[str] = []

    def draft(self, work: Work) -> Draft:
        with self._lock:
            self._schemas = self._schemas or self._survey(work)
        pieces, name = self._pieces[work.step.split], work.project.portable
        schema = self._schemas[work.step.split] or pa.schema([])
        surveys = self._survey_keys[work.step.split]
        work.keys += surveys
        work.missed.update(self._surveyed_now.intersection(surveys))

        under = self._source.shard_rows, schema_to_text(schema)
        keys = [digest_of("read", survey, *under) for survey in surveys]
        units = [Unit(key, piece, piece.size) for key, piece in zip(keys, pieces, strict=True)]
        files = {name(file.path): file.digest for piece in pieces for file in piece.files}
        origins = [name(piece.name) for piece in pieces]
        records = work.do(ReadJob(self._source, schema), units)
        self._warn(pieces, records)
        return source_draft(work, self._source, units, records, origins, Fingerprint(files=files))

    def _warn(self, pieces: list[Piece], records: list[Record | None]) -> None:
        """Warnings are worded here, since a record does not know its file's present name."""
        rows = [record.rows if record else None for record in records]
        skipped = pieces.passed_over if isinstance(pieces, Discovered) else []
        read = (piece for own in self._pieces.values() for piece in own)
        for text in (*passed_over(skipped, read), *empty_files(pieces, rows), *self._text_columns):
            warn(text)

    def _survey(self, like: Work) -> dict[str, pa.Schema | None]:
        """Each split's schema. A plan takes it that files not yet surveyed change no type."""
        work = replace(like)
        pieces = [piece for split in self._pieces.values() for piece in split]
        keys = (key for split in self._survey_keys.values() for key in split)
        units = [Unit(key, piece, piece.size) for key, piece in zip(keys, pieces, strict=True)]
        records = dict(zip(pieces, work.do(SurveyJob(self._source), units), strict=True))
        self._surveyed_now = work.missed
        facts = [(piece, found.facts) for piece, found in records.items() if found]
        self._text_columns = text_columns(facts, self._source)
        surveys = {
            split: [(piece, found.facts[SURVEY]) for piece in own if (found := records[piece])]
            for split, own in self._pieces.items()
        }
        return agree(surveys, self._source, complete=all(records.values()))

    @cached_property
    def _survey_keys(self) -> dict[str, list[str]]:
        settings = reader_settings(self._source)
        return {
            split: [digest_of("survey", settings, piece.digest) for piece in pieces]
            for split, pieces in self._pieces.items()
        }
