"""Training as a step like the others: keyed on its data, its code and its settings."""

from collections.abc import Callable, Mapping
from dataclasses import replace

from shardline.config import HOOKS, TRAIN, Call, Config, Hook, Placement, Train
from shardline.digests import digest_of
from shardline.errors import ConfigError
from shardline.formats.schema import is_text, schema_from_text
from shardline.lineage import Fingerprint
from shardline.stages.base.joining import Draft
from shardline.stages.base.progress import Progress, announce
from shardline.stages.base.stage import Step
from shardline.stages.base.work import Work
from shardline.store import Manifest, Output, Store
from shardline.training.gang import train
from shardline.training.job import TrainJob
from shardline.usercode.code import UserCode

Bind = Callable[[str, Train | Hook], tuple[UserCode, Fingerprint]]

_LENGTH = {"epochs", "steps"}
_NOT_SETTINGS = {"model", "function", *Call.model_fields, *Placement.model_fields}


def train_draft(
    work: Work, config: Config, parents: Mapping[Step, Manifest | None], bind: Bind
) -> Draft:
    job, fingerprint = train_job(work.step, work.store, config, parents, bind)
    if job is None:
        return Draft(fingerprint, Output(), 1, 0, unknown=1)

    def tell(done: int, total: int, note: str) -> None:
        announce(Progress(work.step, done, total, note))

    job = replace(job, course=work.own([job.course])[0])
    key = digest_of(job.course, job.train.model_dump(include=_LENGTH))
    record = work.do_once(key, lambda executor: train(job, executor, tell, afresh=work.force))
    output = Output(files=record.files, facts=record.facts) if record else Output()
    return Draft(fingerprint, output, len(work.missed), 1 - len(work.missed), int(not record))


def train_job(
    step: Step, store: Store, config: Config, parents: Mapping[Step, Manifest | None], bind: Bind
) -> tuple[TrainJob | None, Fingerprint]:
    """The job, unless some of its data is still to be built, and its fingerprint."""
    from shardline.feed.passes.state import VERSION  # a plan without training needs no feed

    assert config.train is not None
    code, fingerprint = bind(TRAIN, config.train)
    hooks = {}
    for name, hook in config.feed.hooks.items():
        hooks[name], part = bind(f"feed.{name}", hook)
        fingerprint = _including(fingerprint, f"feed.{name}", part)
    feed = config.feed.model_dump(exclude={"prefetch", *HOOKS}) | {"order": VERSION}
    course = fingerprint.with_settings(
        config.train.model_dump(exclude=_NOT_SETTINGS | _LENGTH)
        | {f"feed.{name}": value for name, value in feed.items()}
    )
    fingerprint = course.with_settings(config.train.model_dump(include=_LENGTH))
    known = {parent: manifest for parent, manifest in parents.items() if manifest}
    if len(known) < len(parents):
        return None, fingerprint
    if not config.train.function and not hooks:  # which may add and change columns
        _check_columns(config.train, config.feed.masks, known[step.inputs[0]])
    data = {s.split: store.uri_of(known[s]) for s in step.inputs}
    digest = digest_of(course.digest, [manifest.digest for manifest in known.values()])
    return TrainJob(config.name, digest, config.train, config.feed, code, hooks, data), fingerprint


def _check_columns(train: Train, has_masks: bool, rows: Manifest) -> None:
    schema = schema_from_text(rows.schema or "")
    masks = [f"{name}_mask" for name in schema.names if has_masks]
    for key, named in (("label", [train.label]), ("inputs", train.inputs or ())):
        if unknown := set(named).difference(schema.names, masks):
            raise ConfigError(
                f"train.{key} names {min(unknown)!r}, and the columns are: "
                f"{', '.join(schema.names)}."
            )
    if train.label in schema.names and is_text(schema.field(train.label).type):
        raise ConfigError(
            f"the label {train.label!r} is text. Turn it into ids in a stage, as LabelIds does."
        )


def _including(whole: Fingerprint, name: str, part: Fingerprint) -> Fingerprint:
    """One fingerprint for two pieces of code. Reasons then name the `part` that changed."""
    code = {f"{name}: {label}": digest for label, digest in part.code.items()}
    return replace(
        whole,
        code={**whole.code, **code},
        libraries={**whole.libraries, **part.libraries},
        files={**whole.files, **{f"{name}.{key}": value for key, value in part.files.items()}},
        settings={**whole.settings, **{f"{name}.{k}": value for k, value in part.settings.items()}},
    )
