"""The steps that work shard by shard: map, fit, holdout and export."""

import json
from collections.abc import Sequence
from dataclasses import dataclass, replace

from shardline.config import Export, FitStage, HoldoutStage, MapStage
from shardline.digests import digest_of
from shardline.errors import ConfigError, DataError, StageError
from shardline.execution.builtin import DescribeJob, ExportJob, HoldoutJob
from shardline.execution.fit import MergeJob, PartialJob
from shardline.execution.job import Job, Unit
from shardline.execution.map import MapJob, over_budget
from shardline.execution.user_code import UserCode
from shardline.formats import tfrecord
from shardline.formats.schema import schema_from_text
from shardline.lineage import Fingerprint
from shardline.pipeline.drafts import Draft, Part, join
from shardline.pipeline.work import Work
from shardline.store import VALUE, Output, Record, Shard

_BATCHING = {"batch_size", "batch_format", "seed", "batched", "remove_columns"}


@dataclass(frozen=True)
class Rows:
    """A step's input: the shards that are known, and in a plan the number that are not."""

    output: Output
    unknown: int


def map_draft(
    work: Work, rows: Rows, stage: MapStage, code: UserCode, fingerprint: Fingerprint
) -> Draft:
    columns = schema_from_text(rows.output.schema or "").names
    missing = [name for name in stage.remove_columns if name not in columns]
    if missing and rows.output.shards and not rows.unknown:
        raise ConfigError(
            f"remove_columns names {missing[0]!r}, and the columns here are: {', '.join(columns)}."
        )
    budget = stage.bad_rows_allowed(rows.output.rows)
    fingerprint = _with_batching(fingerprint, stage)
    draft = _reshaped(work, rows, MapJob(stage, code, budget), fingerprint, _fitted(code))
    if not draft.unknown and draft.output.rows_set_aside > budget:
        raise StageError(over_budget(budget))
    return draft


def holdout_draft(work: Work, rows: Rows, stage: HoldoutStage) -> Draft:
    holdout = stage.holdout
    held_out = work.step.split == holdout.into
    settings = holdout.model_dump(exclude={"of", "into"}) | {"held out": held_out}
    return _reshaped(
        work, rows, HoldoutJob(holdout, held_out), Fingerprint().with_settings(settings)
    )


def fit_draft(
    work: Work, rows: Rows, stage: FitStage, code: UserCode, fingerprint: Fingerprint
) -> Draft:
    fingerprint = _with_batching(fingerprint, stage)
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
    fingerprint = Fingerprint().with_settings(settings)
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


def _reshaped(
    work: Work, rows: Rows, job: Job, fingerprint: Fingerprint, fitted: Sequence[str] = ()
) -> Draft:
    """A step that makes new shards from each of its input's."""
    records, draft = _each_shard(work, rows, job, fingerprint, fitted)
    parts = [
        Part(record, shard.origin, shard.first_row if record.rows == shard.rows else None)
        for shard, record in records
    ]
    output, unknown = join(parts, work)
    return replace(draft, output=output, unknown=draft.unknown + unknown)


def _each_shard(
    work: Work, rows: Rows, job: Job, fingerprint: Fingerprint, fitted: Sequence[str] = ()
) -> tuple[list[tuple[Shard, Record]], Draft]:
    """Run `job` on every shard. A shard's digest covers its schema, so its key does too."""
    stage, shards = fingerprint.digest, rows.output.shards
    units = [Unit(digest_of(stage, fitted, s.digest), s, s.blob.size) for s in shards]
    records = work.do(job, units)
    run = sum(unit.key in work.missed for unit in units)
    unknown = rows.unknown + records.count(None)
    known = [(shard, record) for shard, record in zip(shards, records, strict=True) if record]
    return known, Draft(fingerprint, Output(), run + rows.unknown, len(units) - run, unknown)


def _with_batching(fingerprint: Fingerprint, stage: MapStage | FitStage) -> Fingerprint:
    return fingerprint.with_settings(stage.model_dump(include=_BATCHING))


def _fitted(code: UserCode) -> list[str]:
    return [f"{name}={blob.checksum}" for name, blob in sorted(code.uses.items())]
