"""Training as a stage like the others: keyed on its data, its code and its settings."""

from collections.abc import Sequence
from dataclasses import replace

from shardline.config import EXPORT, HOOKS, Call, FeedSettings, Placement, Train
from shardline.digests import digest_of
from shardline.errors import ConfigError
from shardline.formats.schema import is_text
from shardline.lineage import Fingerprint
from shardline.stages.base.progress import Progress, announce
from shardline.stages.base.stage import Graph, Splits, Stage, Step, require_splits
from shardline.stages.base.work import Draft, Work
from shardline.stages.evaluate import EvaluateStage, draft_of
from shardline.store import Manifest, Output
from shardline.store.layout import checkpoints_folder
from shardline.tables import schema_of
from shardline.training.gang import train
from shardline.training.job import TrainJob
from shardline.usercode.calls import check_training
from shardline.usercode.project import Project

_LENGTH = {"epochs", "steps"}
_NOT_SETTINGS = {"model", "function", "input", "evaluate"}.union(
    Call.model_fields, Placement.model_fields
)


class TrainStage(Stage):
    key = "train"
    gives_rows = False

    train: Train
    feed: FeedSettings

    @property
    def section(self) -> str:
        return self.key

    def title(self, split: str) -> str:
        return self.name

    def follows(self, default: str) -> Sequence[str]:
        return [self.train.input or default]

    def calls(self, split: str) -> Sequence[Call]:
        return [self.train, *self.feed.hooks.values()]

    def steps(self, inputs: Sequence[Splits], graph: Graph) -> list[Step]:
        rows, stopping = dict(inputs[0]), self.train.early_stopping
        watches_validation = stopping and stopping.monitor.startswith("validation_")
        require_splits(["train", "validation"] if watches_validation else ["train"], rows)
        if self.feed.batch_size % self.train.workers:
            raise ValueError(
                f"feed.batch_size ({self.feed.batch_size}) is the global batch, and must be "
                f"a multiple of train.workers ({self.train.workers})"
            )
        if self.feed.format == "tfrecord":
            exported = graph.after.get(EXPORT, {}).get("train")
            if self.train.function or not exported:
                raise ValueError("feed.format: tfrecord needs `export: [tfrecord]` and train.model")
            if exported.inputs != (rows["train"],):
                raise ValueError("with feed.format: tfrecord, give it and the export one `from`")
            rows["train"] = exported
        data = tuple(rows.pop(split) for split in ("train", "validation") if split in rows)
        training = Step(self.name, "train", self, data, graph.values(self.calls("train")))
        require_splits(self.train.evaluate or (), inputs[0])
        scored = rows if self.train.evaluate is None else self.train.evaluate
        held_out = [step for split, step in rows.items() if split in scored and self.train.model]
        return [training, *(EvaluateStage.after(training, step) for step in held_out)]

    def check_code(self, project: Project, split: str) -> None:
        check_training(project.code, self.train, self.feed.hooks)

    def draft(self, work: Work) -> Draft:
        known, fingerprint = self.job(work, work.step)
        if known is None:
            return Draft(fingerprint, Output(), 1, 0, unknown=1)

        def tell(done: int, total: int, note: str) -> None:
            announce(Progress(work.step, done, total, note))

        job = replace(known, course=work.own([known.course])[0])
        work.store.keep([checkpoints_folder(job.course)])
        key = digest_of(job.course, self.train.model_dump(include=_LENGTH))
        record = work.do_once(key, lambda executor: train(job, executor, tell, afresh=work.force))
        return draft_of(work, fingerprint, record)

    def job(self, work: Work, step: Step) -> tuple[TrainJob | None, Fingerprint]:
        """The job and its fingerprint. The job is None if some of its data is not built."""
        from shardline.feed.mix import kind_of_values  # a plan without training needs no feed
        from shardline.feed.passes.state import VERSION

        code, fingerprint = work.code(self.name, self.train)
        hooks = {}
        for name, hook in self.feed.hooks.items():
            hooks[name], part = work.code(f"feed.{name}", hook)
            fingerprint = _including(fingerprint, f"feed.{name}", part)
        unset = () if self.feed.mix else ("mix",)
        feed = self.feed.model_dump(exclude={"prefetch", *HOOKS, *unset}) | {"order": VERSION}
        course = self.revised(fingerprint).with_settings(
            self.train.model_dump(exclude=_NOT_SETTINGS | _LENGTH)
            | {f"feed.{name}": value for name, value in feed.items()}
        )
        fingerprint = course.with_settings(self.train.model_dump(include=_LENGTH))
        known = {
            parent: built for parent in step.parents if (built := work.parents[parent].manifest)
        }
        if len(known) < len(step.parents):
            return None, fingerprint
        if self.feed.mix:
            kind_of_values(schema_of(known[step.inputs[0]]), self.feed.mix.by)
        self.check_columns(known[step.inputs[0]])
        data = {s.split: work.store.uri_of(known[s]) for s in step.inputs}
        digest = digest_of(course.digest, [manifest.digest for manifest in known.values()])
        job = TrainJob(work.project.name, digest, self.train, self.feed, code, hooks, data)
        return job, fingerprint

    def check_columns(self, rows: Manifest) -> None:
        if not self.train.function and not self.feed.hooks:  # which may add and change columns
            _check_columns(self.train, self.feed.masks, rows)


def _check_columns(train: Train, has_masks: bool, rows: Manifest) -> None:
    schema = schema_of(rows)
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
    """Adds the fingerprint of a hook, under its `name`, so that reasons say which code changed."""
    code = {f"{name}: {label}": digest for label, digest in part.code.items()}
    return replace(
        whole,
        code={**whole.code, **code},
        libraries={**whole.libraries, **part.libraries},
        files={**whole.files, **{f"{name}.{key}": value for key, value in part.files.items()}},
        settings={**whole.settings, **{f"{name}.{k}": value for k, value in part.settings.items()}},
    )
