"""The first step of each split: from files, generators or the Hub to shards."""

import os
import threading
from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property
from importlib.metadata import version

import pyarrow as pa

from shardline.cluster.fanout import TASK_BYTES
from shardline.cluster.job import Unit
from shardline.config.source import Generator, HubDataset
from shardline.digests import digest_of
from shardline.engine.pipeline import Pipeline
from shardline.formats.schema import schema_to_text
from shardline.lineage import Fingerprint
from shardline.sources import (
    SURVEY,
    Discovered,
    Piece,
    agree,
    check_options,
    empty_files,
    passed_over,
    reader_settings,
    text_columns,
)
from shardline.stages.base.joining import Draft, Part, join
from shardline.stages.base.work import Work
from shardline.stages.source.jobs import GenerateJob, HubJob, ReadJob, SurveyJob
from shardline.store import Record
from shardline.usercode.code import UserCode
from shardline.warning import warn


class SourceSteps:
    """Reads the splits of one source. They share a survey, since they share their column types."""

    def __init__(self, pipeline: Pipeline) -> None:
        self._pipeline = pipeline
        self._source = pipeline.config.source
        self._settings = reader_settings(self._source)
        self._lock = threading.Lock()
        self._schemas: dict[str, pa.Schema | None] | None = None
        self._surveyed_now: set[str] = set()
        self._text_columns: list[str] = []

    def draft(self, work: Work) -> Draft:
        pieces = self._pipeline.pieces
        check_options(self._source, {piece.format for own in pieces.values() for piece in own})
        if generators := self._source.generators(work.step.split):
            return self._generated(work, generators)
        if datasets := self._pipeline.hub_datasets[work.step.split]:
            return self._from_hub(work, datasets)
        return self._read(work, pieces[work.step.split])

    def _read(self, work: Work, pieces: list[Piece]) -> Draft:
        with self._lock:
            self._schemas = self._schemas or self._survey(work)
        schema = self._schemas[work.step.split] or pa.schema([])
        surveys = self._survey_keys[work.step.split]
        work.keys += surveys
        work.missed.update(self._surveyed_now.intersection(surveys))

        under = self._source.shard_rows, schema_to_text(schema)
        keys = [digest_of("read", survey, *under) for survey in surveys]
        units = [Unit(key, piece, piece.size) for key, piece in zip(keys, pieces, strict=True)]
        files = {self._name(file.path): file.digest for piece in pieces for file in piece.files}
        origins = [self._name(piece.name) for piece in pieces]
        records = work.do(ReadJob(self._source, schema), units)
        self._warn(pieces, records)
        return self._draft(work, units, records, origins, Fingerprint(files=files))

    def _warn(self, pieces: list[Piece], records: list[Record | None]) -> None:
        """Warnings are worded here, since a record does not know its file's present name."""
        rows = [sum(shard.rows for shard in each.shards) if each else None for each in records]
        skipped = pieces.passed_over if isinstance(pieces, Discovered) else []
        read = (piece for own in self._pipeline.pieces.values() for piece in own)
        for text in (*passed_over(skipped, read), *empty_files(pieces, rows), *self._text_columns):
            warn(text)

    def _generated(self, work: Work, generators: list[Generator]) -> Draft:
        units, origins, whole = [], [], Fingerprint()
        for number, generator in enumerate(generators, 1):
            found = self._pipeline.inspect(f"{work.step} {number}", generator)
            code = UserCode(generator.target, generator.args, found.files, {}, found.code)
            units.append(self._unit("generate", found.fingerprint, code))
            origins.append(generator.target + (f" #{number}" if len(generators) > 1 else ""))
            paths = {name: self._name(path) for name, path in generator.files.items()}
            files = {paths.get(name, name): d for name, d in found.fingerprint.files.items()}
            whole = _joined(whole, replace(found.fingerprint, files=files), number)
        records = work.do(GenerateJob(self._source), units)
        draft = self._draft(work, units, records, origins, whole)
        if draft.unknown:  # A plan finds what the run would fail on.
            for generator in generators:
                self._pipeline.check_call(generator)
        return draft

    def _from_hub(self, work: Work, datasets: list[HubDataset]) -> Draft:
        units, whole = [], Fingerprint()
        for number, dataset in enumerate(datasets, 1):
            # The library parses the Hub's files, and so has a say in the rows.
            own = Fingerprint(
                libraries={"datasets": version("datasets")}, settings=dataset.model_dump()
            )
            units.append(self._unit("hub", own, dataset))
            whole = _joined(whole, own, number)
        origins = [f"{dataset.huggingface} ({dataset.split})" for dataset in datasets]
        return self._draft(work, units, work.do(HubJob(self._source), units), origins, whole)

    def _unit(self, kind: str, fingerprint: Fingerprint, input: object) -> Unit:
        """A unit of unknown size, which therefore gets a task to itself."""
        key = digest_of(kind, fingerprint.digest, self._settings, self._source.shard_rows)
        return Unit(key, input, TASK_BYTES)

    def _draft(
        self,
        work: Work,
        units: Sequence[Unit],
        records: list[Record | None],
        origins: list[str],
        read: Fingerprint,
    ) -> Draft:
        parts = [
            Part(record, origin, 0)
            for origin, record in zip(origins, records, strict=True)
            if record
        ]
        output, unknown = join(parts, work)
        counts = [len(record.shards) if record else 1 for record in records]
        run = sum(n for unit, n in zip(units, counts, strict=True) if unit.key in work.missed)
        fingerprint = read.with_settings({**self._settings, "shard_rows": self._source.shard_rows})
        return Draft(fingerprint, output, run, sum(counts) - run, unknown + records.count(None))

    def _survey(self, like: Work) -> dict[str, pa.Schema | None]:
        """Each split's schema. A plan takes it that files not yet surveyed change no type."""
        work = replace(like)
        splits = self._pipeline.pieces
        pieces = [piece for split in splits.values() for piece in split]
        keys = (key for split in self._survey_keys.values() for key in split)
        units = [Unit(key, piece, piece.size) for key, piece in zip(keys, pieces, strict=True)]
        records = dict(zip(pieces, work.do(SurveyJob(self._source), units), strict=True))
        self._surveyed_now = work.missed
        facts = [(piece, found.facts) for piece, found in records.items() if found]
        self._text_columns = text_columns(facts, self._source)
        surveys = {
            split: [(piece, found.facts[SURVEY]) for piece in own if (found := records[piece])]
            for split, own in splits.items()
        }
        return agree(surveys, self._source, complete=all(records.values()))

    @cached_property
    def _survey_keys(self) -> dict[str, list[str]]:
        return {
            split: [digest_of("survey", self._settings, piece.digest) for piece in pieces]
            for split, pieces in self._pipeline.pieces.items()
        }

    def _name(self, path: str) -> str:
        """A file's name in a manifest, which holds no absolute path."""
        root = (self._pipeline.origin or self._pipeline).root
        return os.path.relpath(path, root) if path.startswith("/") else path


def _joined(whole: Fingerprint, entry: Fingerprint, number: int) -> Fingerprint:
    """`whole` with one more entry of its split. Settings after the first's carry their number."""
    mark = f" (#{number})" if number > 1 else ""
    return Fingerprint(
        code={**whole.code, **entry.code},
        libraries={**whole.libraries, **entry.libraries},
        files={**whole.files, **entry.files},
        settings={**whole.settings, **{name + mark: v for name, v in entry.settings.items()}},
    )
