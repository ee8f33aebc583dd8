"""The trained model's score on one split. It is cached apart, so new rows there retrain nothing."""

from dataclasses import replace
from typing import Protocol, cast

from shardline.cluster.fanout import Executor
from shardline.digests import digest_of
from shardline.errors import ConfigError, DataError, StageError
from shardline.lineage import Fingerprint
from shardline.stages.base.stage import Stage, Step
from shardline.stages.base.work import Draft, Work
from shardline.store import MODEL, WARNINGS, Manifest, Output, Record
from shardline.training.gang import score
from shardline.training.job import Scoring, TrainJob


class Training(Protocol):
    def job(self, work: Work, step: Step) -> tuple[TrainJob | None, Fingerprint]: ...

    def check_columns(self, rows: Manifest) -> None: ...


class EvaluateStage(Stage):
    """Its steps share the training step's name, and have that step first among their `uses`."""

    key = "train"
    gives_rows = False

    @classmethod
    def after(cls, training: Step, rows: Step) -> Step:
        stage = cls(name=training.name)
        return Step(
            stage.name, rows.split, stage, (rows, *training.inputs), (training, *training.uses)
        )

    def title(self, split: str) -> str:
        return f"evaluation ({split})"

    def draft(self, work: Work) -> Draft:
        step = work.step
        trainer = cast("Training", step.uses[0].stage)
        job, fingerprint = trainer.job(work, step.uses[0])
        rows, trained = work.parents[step.inputs[0]].manifest, work.parents[step.uses[0]].manifest
        if not (job and rows and trained):
            return Draft(fingerprint, Output(), 1, 0, unknown=1)
        scoring = Scoring(step.split, work.store.uri_of(rows), trained.files[MODEL])

        def evaluate(executor: Executor) -> Record:
            """A split that cannot be scored, such as one with no labels, does not fail the run."""
            try:
                if not rows.rows:
                    raise DataError("it has no rows.")
                trainer.check_columns(rows)
                return score(replace(job, scoring=scoring), executor)
            except (ConfigError, DataError, StageError) as error:
                cause = str(error).replace(f"{work.project.root}/", "")
                advice = "To leave it out, list the splits to score under train.evaluate."
                text = f"the split {step.split} was not scored. {advice} The cause: {cause}"
                return Record(facts={WARNINGS: [text]})

        key = digest_of("evaluate", job.course, scoring.model.checksum, step.split, rows.digest)
        return draft_of(work, fingerprint, work.do_once(key, evaluate))


def draft_of(work: Work, fingerprint: Fingerprint, record: Record | None) -> Draft:
    """The draft of a step that has one record, which a plan may lack. It counts as one shard."""
    output = Output(files=record.files, facts=record.facts) if record else Output()
    return Draft(fingerprint, output, len(work.missed), 1 - len(work.missed), int(not record))
