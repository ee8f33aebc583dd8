"""The first step of each split: from files to shards."""

import os
import threading
from pathlib import Path

import pyarrow as pa

from shardline.digests import digest_of
from shardline.execution.job import Unit
from shardline.execution.source import SURVEY, ReadJob, SurveyJob
from shardline.formats.schema import schema_to_text
from shardline.lineage import Fingerprint
from shardline.pipeline.drafts import Draft, Part, join
from shardline.pipeline.pipeline import Pipeline
from shardline.pipeline.work import Work
from shardline.sources import Piece, agree, reader_settings


class SourceSteps:
    """Reads the splits of one source. They share a survey, since they share their column types."""

    def __init__(self, pipeline: Pipeline) -> None:
        self._pipeline = pipeline
        self._source = pipeline.config.source
        self._settings = reader_settings(self._source)
        self._lock = threading.Lock()
        self._schemas: dict[str, pa.Schema | None] | None = None
        self._surveyed_now: set[str] = set()

    def draft(self, work: Work) -> Draft:
        source, pieces = self._source, self._pipeline.pieces[work.step.split]
        with self._lock:
            self._schemas = self._schemas or self._survey(work)
        schema = self._schemas[work.step.split] or pa.schema([])
        surveys = [self._survey_key(piece) for piece in pieces]
        work.keys += surveys
        work.missed.update(self._surveyed_now.intersection(surveys))

        under = source.shard_rows, schema_to_text(schema)
        keys = [digest_of("read", survey, *under) for survey in surveys]
        units = [Unit(key, piece, piece.size) for key, piece in zip(keys, pieces, strict=True)]
        records = work.do(ReadJob(source, schema), units)
        parts = [
            Part(record, self._name(piece.name), 0)
            for piece, record in zip(pieces, records, strict=True)
            if record
        ]
        output, unknown = join(parts, work)
        counts = [len(record.shards) if record else 1 for record in records]
        run = sum(count for key, count in zip(keys, counts, strict=True) if key in work.missed)
        fingerprint = Fingerprint(
            files={self._name(file.path): file.digest for piece in pieces for file in piece.files}
        ).with_settings({**self._settings, "shard_rows": source.shard_rows})
        return Draft(fingerprint, output, run, sum(counts) - run, unknown + records.count(None))

    def _survey(self, like: Work) -> dict[str, pa.Schema | None]:
        """Each split's schema. A plan takes it that files not yet surveyed change no type."""
        work = Work(like.step, like.store, like.executor, like.force)
        splits = self._pipeline.pieces
        pieces = [piece for split in splits.values() for piece in split]
        units = [Unit(self._survey_key(piece), piece, piece.size) for piece in pieces]
        records = dict(zip(pieces, work.do(SurveyJob(self._source), units), strict=True))
        self._surveyed_now = work.missed
        surveys = {
            split: [(piece, found.facts[SURVEY]) for piece in own if (found := records[piece])]
            for split, own in splits.items()
        }
        return agree(surveys, self._source, complete=all(records.values()))

    def _survey_key(self, piece: Piece) -> str:
        return digest_of("survey", self._settings, piece.digest)

    def _name(self, path: str) -> str:
        """A file's name in a manifest, which holds no absolute path."""
        return os.path.relpath(path, self._pipeline.root) if Path(path).is_absolute() else path
