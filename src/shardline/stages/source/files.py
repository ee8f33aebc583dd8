"""A source's files: cut into pieces, surveyed for their column types, then read."""

import threading
from collections import Counter
from dataclasses import dataclass, replace
from itertools import chain

import pyarrow as pa

from shardline.cluster.job import Job, Unit
from shardline.config import Source
from shardline.errors import DataError
from shardline.formats.schema import schema_to_text
from shardline.lineage import Fingerprint
from shardline.sources import (
    SURVEY,
    Discovered,
    Piece,
    Span,
    agree,
    can_be_cut,
    empty_files,
    many_small_files,
    passed_over,
    reader_settings,
    text_columns,
)
from shardline.stages.base.work import Draft, Work
from shardline.stages.source.drafting import source_draft
from shardline.stages.source.jobs import SPANS, ReadJob, ScanJob, SurveyJob, piece_key, read_key
from shardline.stages.source.series import distinct_surveys, facts_by_file, origin_of, rows_by_file
from shardline.stages.source.shifts import warn_of_shifts
from shardline.store import SERIES, Record, SeriesOrigin
from shardline.warning import warn


@dataclass(frozen=True)
class _Surveyed:
    """Each split's schema and pieces, with large files in spans and small ones in series.

    `missed` are the keys of new work.
    """

    pieces: dict[str, list[Piece]]
    schemas: dict[str, pa.Schema | None]
    missed: set[str]
    warnings: list[str]


class Files:
    """Reads the splits of one source. They share a survey, since they share their column types.

    `joined` is `files` with the small ones in series.
    """

    def __init__(
        self, source: Source, files: dict[str, list[Piece]], joined: dict[str, list[Piece]]
    ) -> None:
        self._source = source
        self._settings = reader_settings(source)
        self._files, self._joined = files, joined
        self._lock = threading.Lock()
        self._surveyed: _Surveyed | None = None
        self._keys: dict[tuple[str, Piece], str] = {}

    def draft(self, work: Work) -> Draft:
        with self._lock:
            surveyed = self._surveyed = self._surveyed or self._survey(replace(work))
        source, split, name = self._source, work.step.split, work.project.portable
        whole, joined, pieces = self._files[split], self._joined[split], surveyed.pieces[split]
        schema = surveyed.schemas[split] or pa.schema([])
        scans = [self._key("scan", piece) for piece in joined if can_be_cut(piece, source)]
        surveys = [self._key("survey", piece) for piece in pieces]
        work.keys += scans + surveys
        work.missed.update(surveyed.missed.intersection(scans + surveys))

        text = schema_to_text(schema)
        keys = [read_key(survey, source, text) for survey in surveys]
        units = [Unit(key, piece, piece.size) for key, piece in zip(keys, pieces, strict=True)]
        records = work.do(ReadJob(source, schema), units)
        if work.executor:  # what a survey has just read was not reused
            work.missed.update(
                k for k, s in zip(keys, surveys, strict=True) if s in surveyed.missed
            )
        self._warn(whole, pieces, records, surveyed.warnings)
        if isinstance(whole, Discovered):
            every = [*chain(*self._files.values())]
            for warning in whole.layout.warnings(surveyed.schemas[split], every, source):
                warn(warning)
        files = {name(file.path): file.digest for piece in whole for file in piece.files}
        files |= {name(file.path): file.digest for piece in whole[:1] for file in piece.metadata}
        origins = [origin_of(*each, name) for each in zip(pieces, records, strict=True)]
        draft = source_draft(work, source, units, records, origins, Fingerprint(files=files))
        warn_of_shifts(work, source, whole, draft)
        if series := {each: each.files for each in origins if isinstance(each, SeriesOrigin)}:
            return replace(draft, output=replace(draft.output, facts={SERIES: series}))
        return draft

    def _warn(
        self, whole: list[Piece], pieces: list[Piece], records: list[Record | None], more: list[str]
    ) -> None:
        """Warnings are worded here, since a record does not know its file's present name."""
        counts, unread = Counter[str](), set()
        for name, count in chain.from_iterable(map(rows_by_file, pieces, records)):
            if count is None:
                unread.add(name)
            else:
                counts[name] += count
        rows = [None if piece.name in unread else counts[piece.name] for piece in whole]
        skipped = whole.passed_over if isinstance(whole, Discovered) else []
        read = chain.from_iterable(self._files.values())
        many = many_small_files(whole, self._source)
        for text in (*passed_over(skipped, read), *empty_files(whole, rows), *many, *more):
            warn(text)

    def _survey(self, work: Work) -> _Surveyed:
        """A plan takes it that files not yet surveyed change no type."""
        source = self._source
        large = [piece for piece in chain(*self._joined.values()) if can_be_cut(piece, source)]
        spans = {
            piece: [replace(piece, span=Span(**span)) for span in record.facts[SPANS]]
            for piece, record in self._do(work, "scan", ScanJob(source), large).items()
            if record
        }
        try:
            return self._agreed(work, spans)
        except DataError:
            # Only a survey of the whole file finds the line at which its types begin to clash.
            if not (clashing := [whole for whole in spans if self._clash(work, spans[whole])]):
                raise
            return self._agreed(work, spans | {whole: [] for whole in clashing})

    def _agreed(self, work: Work, spans: dict[Piece, list[Piece]]) -> _Surveyed:
        source = self._source
        pieces = {
            split: [piece for whole in own for piece in spans.get(whole) or [whole]]
            for split, own in self._joined.items()
        }
        job = SurveyJob(source, reads_too=not work.force)
        records = self._do(work, "survey", job, [*chain(*pieces.values())])
        facts = list(dict(facts_by_file(records)).items())
        surveys = {split: list(distinct_surveys(own, records)) for split, own in pieces.items()}
        schemas = agree(surveys, source, complete=all(records.values()))
        return _Surveyed(pieces, schemas, work.missed, text_columns(facts, source))

    def _clash(self, work: Work, spans: list[Piece]) -> bool:
        keys = {self._key("survey", span): span for span in spans}
        records = work.store.records(list(keys)) | work.shared.replacements
        surveys = [
            (span, records[key].facts[SURVEY]) for key, span in keys.items() if key in records
        ]
        try:
            agree({"": surveys}, self._source, complete=False)
        except DataError:
            return True
        return False

    def _do(
        self, work: Work, kind: str, job: Job, pieces: list[Piece]
    ) -> dict[Piece, Record | None]:
        units = [Unit(self._key(kind, piece), piece, piece.size) for piece in pieces]
        return dict(zip(pieces, work.do(job, units) if units else [], strict=True))

    def _key(self, kind: str, piece: Piece) -> str:
        if (kind, piece) not in self._keys:
            self._keys[kind, piece] = piece_key(kind, self._settings, piece)
        return self._keys[kind, piece]
