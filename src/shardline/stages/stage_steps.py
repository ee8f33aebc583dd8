"""The steps that work shard by shard: map, fit, holdout and export."""

import json
from collections.abc import Sequence
from dataclasses import dataclass, replace

from shardline.cluster.job import Job, Unit
from shardline.config import Export, FitStage, HoldoutStage, MapStage
from shardline.digests import digest_of
from shardline.errors import ConfigError, DataError, StageError
from shardline.formats import tfrecord
from shardline.formats.schema import schema_from_text
from shardline.lineage import Fingerprint
from shardline.stages.base.joining import Draft, Part, join
from shardline.stages.base.work import Work
from shardline.stages.builtin import DescribeJob, ExportJob, HoldoutJob
from shardline.stages.calling.job import MapJob, RetryJob, over_budget
from shardline.stages.fit import MergeJob, PartialJob
from shardline.store import VALUE, Output, Record, Shard
from shardline.usercode.code import UserCode
from shardline.warning import warn

VERSIONS = {"map": 1, "fit": 1, "holdout": 1, "export": 1}
"""Raise one when a change to Shardline's own code gives other results for that kind of stage."""

_BATCHING = {"batch_size", "batch_format", "seed", "batched", "remove_columns"}


@dataclass(frozen=True)
class Rows:
    """A step's input: the shards that are known, and in a plan the number that are not."""

    output: Output
    unknown: int


def map_draft(
    work: Work,
    rows: Rows,
    stage: MapStage,
    code: UserCode,
    fingerprint: Fingerprint,
    *,
    retry_set_aside: bool,
) -> Draft:
    columns = schema_from_text(rows.output.schema or "").names
    missing = [name for name in stage.remove_columns if name not in columns]
    if missing and rows.output.shards and not rows.unknown:
        raise ConfigError(
            f"remove_columns names {missing[0]!r}, and the columns here are: {', '.join(columns)}."
        )
    budget = stage.bad_rows_allowed(rows.output.rows)
    fingerprint = _with_batching(_revised(fingerprint, "map"), stage)
    job = MapJob(stage, code, budget)
    units = _units(rows, fingerprint, _fitted(code))
    records = work.do(job, units)
    failed = sum(record.rows_set_aside for record in records if record)
    if retry_set_aside or (failed > budget and not rows.unknown):
        again = {
            place: replace(unit, input=(unit.input, record))
            for place, (unit, record) in enumerate(zip(units, records, strict=True))
            if record and record.set_aside and unit.key not in work.missed
        }
        for place, record in zip(again, work.redo(RetryJob(job), [*again.values()]), strict=True):
            records[place] = record
        if again:
            work.reasons.append("rows that were set aside are tried again")
    draft = _reshaped(work, *_account(work, rows, units, records, fingerprint))
    if not draft.unknown and draft.output.rows_set_aside > budget:
        raise StageError(over_budget(budget))
    return draft


def holdout_draft(work: Work, rows: Rows, stage: HoldoutStage) -> Draft:
    holdout = stage.holdout
    held_out = work.step.split == holdout.into
    before = [s.stage.holdout for s in work.step.upstream if isinstance(s.stage, HoldoutStage)]
    earlier = sum((other.key, other.seed) == (holdout.key, holdout.seed) for other in before)
    settings = holdout.model_dump(exclude={"of", "into"}) | {"held out": held_out}
    if earlier:
        settings["earlier holdouts by this key"] = earlier
    for fit in (step for step in work.step.earlier_fits if held_out):
        warn(
            f"the fit {fit.name} comes before this holdout, so it has seen the rows of "
            f"{holdout.into}. Move it below the holdout, unless that is what you want."
        )
    fingerprint = _revised(Fingerprint(), "holdout").with_settings(settings)
    job = HoldoutJob(holdout, held_out, earlier)
    return _reshaped(work, *_each_shard(work, rows, job, fingerprint))


def fit_draft(
    work: Work, rows: Rows, stage: FitStage, code: UserCode, fingerprint: Fingerprint
) -> Draft:
    fingerprint = _with_batching(_revised(fingerprint, "fit"), stage)
    records, draft = _each_shard(work, rows, PartialJob(stage, code), fingerprint, _fitted(code))
    if draft.unknown:
        return draft
    if not records:
        raise DataError(f"the split {stage.split} has no rows to fit on. Check earlier stages.")
    partials = [record.files[VALUE] for _, record in records]
    key = digest_of("merge", fingerprint.digest, _fitted(code), [p.checksum for p in partials])
    [merged] = work.do(MergeJob(stage, code), [Unit(key, partials, 0)])
    return (
        replace(draft, output=Output(files=merged.files, facts={"rows": rows.output.rows}))
        if merged
        else replace(draft, unknown=1)
    )


def export_draft(work: Work, rows: Rows, export: Export) -> Draft:
    """The same Arrow shards, now with a TFRecord file beside each."""
    settings = {"encoder": tfrecord.VERSION, "round_floats": export.round_floats}
    fingerprint = _revised(Fingerprint(), "export").with_settings(settings)
    features = tfrecord.describe(schema_from_text(rows.output.schema or ""))
    records, draft = _each_shard(work, rows, ExportJob(export), fingerprint)
    if draft.unknown:
        return draft
    text = json.dumps(features, indent=2)
    [described] = work.do(DescribeJob(), [Unit(digest_of("features", text), text, 0)])
    if not described:
        return replace(draft, unknown=1)
    files = tuple(replace(record.tfrecords[0], origin=shard.origin) for shard, record in records)
    return replace(draft, output=replace(rows.output, tfrecords=files, files=described.files))


def _reshaped(work: Work, records: list[tuple[Shard, Record]], draft: Draft) -> Draft:
    """A step that makes new shards from each of its input's."""
    parts = [
        Part(record, shard.origin, shard.first_row if record.rows == shard.rows else None)
        for shard, record in records
    ]
    output, unknown = join(parts, work)
    return replace(draft, output=output, unknown=draft.unknown + unknown)


def _each_shard(
    work: Work, rows: Rows, job: Job, fingerprint: Fingerprint, fitted: Sequence[str] = ()
) -> tuple[list[tuple[Shard, Record]], Draft]:
    units = _units(rows, fingerprint, fitted)
    return _account(work, rows, units, work.do(job, units), fingerprint)


def _units(rows: Rows, fingerprint: Fingerprint, fitted: Sequence[str]) -> list[Unit]:
    """A shard's digest covers its schema, so its key does too."""
    stage = fingerprint.digest
    return [Unit(digest_of(stage, fitted, s.digest), s, s.blob.size) for s in rows.output.shards]


def _account(
    work: Work,
    rows: Rows,
    units: list[Unit],
    records: list[Record | None],
    fingerprint: Fingerprint,
) -> tuple[list[tuple[Shard, Record]], Draft]:
    shards = rows.output.shards
    run = sum(unit.key in work.missed for unit in units)
    unknown = rows.unknown + records.count(None)
    known = [(shard, record) for shard, record in zip(shards, records, strict=True) if record]
    return known, Draft(fingerprint, Output(), run + rows.unknown, len(units) - run, unknown)


def _revised(fingerprint: Fingerprint, kind: str) -> Fingerprint:
    """The first version is in no key."""
    version = VERSIONS[kind]
    return fingerprint.with_settings({f"Shardline's {kind}": version} if version > 1 else {})


def _with_batching(fingerprint: Fingerprint, stage: MapStage | FitStage) -> Fingerprint:
    return fingerprint.with_settings(stage.model_dump(include=_BATCHING))


def _fitted(code: UserCode) -> list[str]:
    return [f"{name}={blob.checksum}" for name, blob in sorted(code.uses.items())]
