"""Takes steps one by one to their manifests: for real, or as a plan."""

import time
from collections.abc import Mapping
from dataclasses import dataclass

from shardline.cluster.fanout import Executor
from shardline.digests import digest_of
from shardline.engine.pins import check_pins, note_pins
from shardline.engine.pipeline import Pipeline
from shardline.engine.reasons import input_changes, source_changes, type_changes
from shardline.engine.report import Status
from shardline.errors import ShardlineError, StoppedError
from shardline.lineage import Fingerprint
from shardline.stages.base.relay import Relay
from shardline.stages.base.stage import Step
from shardline.stages.base.work import Draft, Parent, Shared, Work
from shardline.store import Manifest, replacements
from shardline.store.index import IndexedStore, stores_for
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
        stores = stores_for(pipeline.store, pipeline.name, {step.name for step in pipeline.steps})
        self._shared = {stage: Shared(store) for stage, store in stores.items()}

    def resolve(self, step: Step, relay: Relay | None = None) -> Outcome:
        """The step's outcome. Its parents must have been resolved."""
        began = time.perf_counter()
        work = self.work_for(step, relay)
        try:
            with collecting() as warned:
                draft = self._draft(work)
                self._warn_if_emptied(step, draft)
                check_pins(self.pipeline, step)
            if draft.unknown:  # a plan finds what the run would fail on
                step.stage.check_code(self.pipeline, step.split)
        except StoppedError:
            raise
        except ShardlineError as error:
            raise type(error)(step.stage.reworded(f"Stage {step}: {error}")) from error.__cause__
        manifest = self._manifest(work, draft)
        reasons, cause = self._changes(step, draft, manifest)
        if manifest and not work.missed:
            status: Status = "cached"
            reasons = []
        else:
            status = "ran" if self._executor else "stale"
            reasons = work.reasons or reasons or ["stored output is missing or cut short"]
        if manifest and self._executor and not step.stage.is_gate:
            self.pipeline.store.publish(manifest)
        seconds = time.perf_counter() - began + work.relay.head_start.seconds
        warnings = (*step.warnings, *map(step.stage.reworded, warned))
        outcome = Outcome(step, draft, manifest, status, reasons, cause, seconds, warnings)
        self.outcomes[step] = outcome
        return outcome

    def work_for(
        self, step: Step, relay: Relay | None = None, given: Mapping[Step, Parent] | None = None
    ) -> Work:
        """What is `given` stands in for a parent that is not resolved yet."""
        force, shared = self._why_forced(step) is not None, self._shared[step.name]
        parents = {each: (given or {}).get(each) or self.outcomes[each] for each in step.parents}
        relay = relay or Relay()
        return Work(
            step, self.pipeline, self._executor, force, parents, shared, self._journaled, relay
        )

    def finish(self, stage: str) -> None:
        """Once all of a stage's splits are built: commit forced work, a gate and the index."""
        store = self._shared[stage].store
        steps = [step for step in self.pipeline.steps if step.name == stage]
        built = [o.manifest for o in map(self.outcomes.get, steps) if o and o.manifest]
        replacements.replace_all(store, self._shared[stage].replacements)
        for step in filter(self.outcomes.get, steps):
            note_pins(self.pipeline, step)
        for manifest in built if steps[0].stage.is_gate else ():
            store.publish(manifest)
        if isinstance(store, IndexedStore):
            store.save_index(built, [step.split for step in steps if step not in self.outcomes])

    def _draft(self, work: Work) -> Draft:
        return work.step.stage.draft(work)

    def _warn_if_emptied(self, step: Step, draft: Draft) -> None:
        had_rows = all(self.outcomes[parent].draft.output.rows for parent in step.inputs)
        if step.gives_rows and had_rows and not (draft.unknown or draft.output.rows):
            warn(f"the split {step.split} is left with no rows. Check this stage's settings.")

    def _inputs(self, step: Step) -> dict[str, Outcome]:
        """A step's parents by their role, which a renamed or an inserted stage leaves as it is."""
        roles: dict[str, Outcome] = {}
        for number, parent in enumerate(step.inputs, 1):
            role = f"{parent.split} rows"
            roles[f"{role} (#{number})" if role in roles else role] = self.outcomes[parent]
        return roles | {fit.name: self.outcomes[fit] for fit in step.uses}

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
        if not step.parents:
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
        uncached = not all(call.cache for call in step.stage.calls(step.split))
        return "cache: false" if uncached and self._renew else None
