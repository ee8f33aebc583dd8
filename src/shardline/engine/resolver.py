"""Takes steps one by one to their manifests: for real, or as a plan."""

import time
from dataclasses import dataclass, replace
from functools import partial

from shardline.cluster.fanout import Executor
from shardline.config import Call, Export, FitStage, HoldoutStage, Hook, MapStage, Source, Train
from shardline.digests import digest_of
from shardline.engine.pipeline import Pipeline
from shardline.engine.reasons import input_changes, source_changes, type_changes
from shardline.engine.report import Status
from shardline.errors import ShardlineError, StoppedError
from shardline.lineage import Fingerprint
from shardline.stages.base.joining import Draft
from shardline.stages.base.stage import Step
from shardline.stages.base.work import Work
from shardline.stages.source.stage import SourceSteps
from shardline.stages.stage_steps import Rows, export_draft, fit_draft, holdout_draft, map_draft
from shardline.stages.train import Bind, train_draft
from shardline.store import VALUE, Manifest, Record, replacements
from shardline.usercode.code import UserCode
from shardline.warning import collecting, warn


@dataclass(frozen=True)
class Outcome:
    """A resolved step. In a plan, a stale step has no manifest yet.

    `cause` is what later steps blame if its output differs: source files, or else a stage.
    """

    step: Step
    draft: Draft
    manifest: Manifest | None
    status: Status
    reasons: list[str]
    cause: list[str]
    seconds: float
    warnings: tuple[str, ...] = ()


class Resolver:
    """With an executor it builds and publishes; without one it only looks.

    Steps that do not depend on each other may be resolved from several threads.
    """

    def __init__(
        self, pipeline: Pipeline, executor: Executor | None = None, *, renew: bool = True
    ) -> None:
        """Without `renew`, a stage with `cache: false` counts as built by its last run."""
        self.pipeline = pipeline
        self.outcomes: dict[Step, Outcome] = {}
        self._executor = executor
        self._renew = renew
        self._journaled = {} if executor else replacements.unfinished(pipeline.store)
        self._replacements: dict[str, dict[str, Record]] = {}
        self._sources = SourceSteps(pipeline)

    def resolve(self, step: Step) -> Outcome:
        """The step's outcome. Its parents must have been resolved."""
        began = time.perf_counter()
        store = self.pipeline.store
        by_hand = any(call.version is not None or not call.cache for call in self._calls(step))
        work = Work(
            step,
            store,
            self._executor,
            force=self._why_forced(step) is not None,
            owner=self.pipeline.config.name if by_hand else None,
            journaled=self._journaled,
            replacements=self._replacements.setdefault(step.name, {}),
        )
        try:
            with collecting() as warnings:
                draft = self._draft(work)
                self._warn_if_emptied(step, draft)
            if draft.unknown and isinstance(step.stage, MapStage | FitStage | Train):
                self.pipeline.check_call(step.stage)  # a plan finds what the run would fail on
        except StoppedError:
            raise
        except ShardlineError as error:
            raise type(error)(f"Stage {step}: {error}") from error.__cause__
        manifest = self._manifest(work, draft)
        reasons, cause = self._changes(step, draft, manifest)
        if manifest and not work.missed:
            status: Status = "cached"
            reasons = []
        else:
            status = "ran" if self._executor else "stale"
            reasons = work.reasons or reasons or ["stored output is missing or cut short"]
        if manifest and self._executor:
            store.publish(manifest)
        seconds = time.perf_counter() - began
        self.outcomes[step] = Outcome(
            step, draft, manifest, status, reasons, cause, seconds, tuple(warnings)
        )
        return self.outcomes[step]

    def replace_forced(self, stage: str) -> None:
        """Let what a forced stage has made, on all of its splits, take the old records' place."""
        replacements.replace_all(self.pipeline.store, self._replacements.pop(stage, {}))

    def _warn_if_emptied(self, step: Step, draft: Draft) -> None:
        had_rows = all(self.outcomes[parent].draft.output.rows for parent in step.inputs)
        if step.gives_rows and had_rows and not (draft.unknown or draft.output.rows):
            warn(f"the split {step.split} is left with no rows. Check this stage's settings.")

    def _draft(self, work: Work) -> Draft:
        step, stage = work.step, work.step.stage
        match stage:
            case Source():
                return self._sources.draft(work)
            case HoldoutStage():
                return holdout_draft(work, self._rows(step), stage)
            case Export():
                return export_draft(work, self._rows(step), stage)
            case MapStage():
                code = self._code(step, step.name, stage)
                retry = self.pipeline.retries_set_aside
                return map_draft(work, self._rows(step), stage, *code, retry_set_aside=retry)
            case FitStage():
                return fit_draft(work, self._rows(step), stage, *self._code(step, step.name, stage))
            case Train():
                return train_draft(work, self.pipeline.config, *self.training_inputs(step))

    def training_inputs(self, step: Step) -> tuple[dict[Step, Manifest | None], Bind]:
        parents = {parent: self.outcomes[parent].manifest for parent in step.parents}
        return parents, partial(self._code, step)

    def _rows(self, step: Step) -> Rows:
        draft = self.outcomes[step.inputs[0]].draft
        if all(self.outcomes[fit].manifest for fit in step.uses):
            return Rows(draft.output, draft.unknown)
        # Until the fitted values are known, no shard's key is.
        return Rows(replace(draft.output, shards=()), draft.unknown + len(draft.output.shards))

    def _code(
        self, step: Step, name: str, stage: MapStage | FitStage | Train | Hook
    ) -> tuple[UserCode, Fingerprint]:
        found = self.pipeline.inspect(name, stage)
        fits = ((f.name, self.outcomes[f].manifest) for f in step.uses if f.name in stage.uses)
        uses = {name: manifest.files[VALUE] for name, manifest in fits if manifest}
        return UserCode(stage.target, stage.args, found.files, uses, found.code), found.fingerprint

    def _inputs(self, step: Step) -> dict[str, Outcome]:
        """A step's parents by their role, which a renamed or an inserted stage leaves as it is."""
        rows = {f"{parent.split} rows": self.outcomes[parent] for parent in step.inputs}
        return rows | {fit.name: self.outcomes[fit] for fit in step.uses}

    def _manifest(self, work: Work, draft: Draft) -> Manifest | None:
        step = work.step
        parents = {name: o.manifest for name, o in self._inputs(step).items() if o.manifest}
        if draft.unknown or len(parents) < len(step.parents):
            return None
        inputs = {name: parent.digest for name, parent in parents.items()}
        return Manifest(
            **vars(draft.output),
            pipeline=self.pipeline.config.name,
            stage=step.name,
            split=step.split,
            lineage=digest_of(draft.fingerprint.digest, list(inputs.values())),
            fingerprint=draft.fingerprint.to_json(),
            inputs=inputs,
            parents=[parent.id for parent in parents.values()],
            records=sorted(set(work.keys)),
        )

    def _changes(
        self, step: Step, draft: Draft, now: Manifest | None
    ) -> tuple[list[str], list[str]]:
        """What differs from the step's last version, and what its children should blame."""
        itself = [f"stage {step.name}"]
        if forced := self._why_forced(step):
            return [forced], itself
        store, place = self.pipeline.store, (self.pipeline.config.name, step.name, step.split)
        if now and store.versions(*place)[:1] == [now.id]:
            return [], itself
        if (last := store.latest(*place)) is None:
            return ["never built"], itself
        fingerprint = draft.fingerprint
        before = Fingerprint.from_json(last.fingerprint)
        if isinstance(step.stage, Source):
            reasons, files = source_changes(before, fingerprint)
            return reasons + type_changes(last, draft.output), files or itself
        parents = self._inputs(step)
        digests = {name: o.manifest.digest if o.manifest else None for name, o in parents.items()}
        causes = {name: outcome.cause for name, outcome in parents.items()}
        own = fingerprint.changes_since(before)
        changed = [name for name in parents if digests[name] != last.inputs.get(name)]
        passed_on = list(dict.fromkeys(cause for name in changed for cause in causes[name]))
        cause = itself if own or not step.gives_rows else passed_on or itself
        return own + input_changes(last.inputs, digests, causes), cause

    def _why_forced(self, step: Step) -> str | None:
        if step.name in self.pipeline.forced:
            return "forced"
        uncached = not all(call.cache for call in self._calls(step))
        return "cache: false" if uncached and self._renew else None

    def _calls(self, step: Step) -> list[Call]:
        """The project code that a step runs."""
        match step.stage:
            case Source():
                return [*step.stage.generators(step.split)]
            case Train():
                return [step.stage, *self.pipeline.config.feed.hooks.values()]
            case Call():
                return [step.stage]
        return []
