"""The current versions of a project's configs, which `gc` keeps however old they are."""

from collections.abc import Iterator
from contextlib import suppress
from functools import cache

import pyarrow as pa

from shardline.digests import digest_of
from shardline.engine.pipeline import Overrides, Pipeline
from shardline.engine.resolver import Outcome, Resolver
from shardline.errors import ConfigError
from shardline.formats.schema import schema_to_text
from shardline.lineage import Fingerprint
from shardline.stages.base.stage import Step
from shardline.stages.base.work import Draft
from shardline.store import Manifest, Output
from shardline.store.layout import VERSIONS

_UNKNOWN = Draft(Fingerprint(), Output(schema=schema_to_text(pa.schema([]))), 0, 0, unknown=1)


def sharing_the_store(given: Pipeline, overrides: Overrides) -> list[Pipeline]:
    """`given`, and each config of the project that has run in its store, without overrides."""
    own = given.path and given.path.resolve()
    near = {*(own.parent if own else given.root).glob("*"), *(given.root / "configs").rglob("*")}
    others = sorted(path for path in near if path != own and path.suffix in (".yaml", ".yml"))
    names = {VERSIONS.part(path).partition("/")[0] for path in given.store.ours(VERSIONS)}
    pipelines = [given]
    for path in [given.path, *others] if given.path and overrides else others:
        with suppress(ConfigError):  # not every YAML file is a config
            pipeline = Pipeline(path, {"store": given.store.uri})
            if pipeline.name in names:
                pipelines.append(pipeline)
    return pipelines


class Wanted:
    """One pipeline's versions. `problems` say why some of its steps could not be looked up."""

    def __init__(self, pipeline: Pipeline) -> None:
        self._pipeline = pipeline
        self._manifest = cache(pipeline.store.manifest)
        self._is_alike = cache(self._has_these_settings)
        self._settings: dict[tuple[str, str], str | None] = {}
        self._in_doubt: set[Step] = set()
        self.problems: list[str] = []
        resolver = Resolver(pipeline, renew=False)
        self._outcomes = [self._resolve(resolver, step) for step in pipeline.steps]

    def manifests(self) -> Iterator[Manifest]:
        """Each step's up-to-date manifest, whether or not a run has stored it.

        If none is stored, it also gives the stored one with the same settings that a run would
        reuse most of, since its list of records may be what keeps the step's keys valid. If a
        source or the code cannot be read, any of those could be the one, so it gives them all.
        """
        for outcome in self._outcomes:
            step = outcome.step
            if outcome.manifest:
                yield outcome.manifest
                if self._manifest(outcome.manifest.id):
                    continue
            ids = self._pipeline.store.versions(self._pipeline.name, step.name, step.split)
            alike = list(filter(None, map(self._manifest, filter(self._is_alike, ids))))
            if step in self._in_doubt:
                yield from alike
            elif alike:
                reused = set(outcome.draft.output.blobs())
                yield max(alike, key=lambda version: len(reused.intersection(version.blobs())))

    def _resolve(self, resolver: Resolver, step: Step) -> Outcome:
        settings = None
        try:
            settings = digest_of(dict(resolver.resolve(step).draft.fingerprint.settings))
        except Exception as error:  # whatever is wrong with a project, its data must stay
            if self._in_doubt.isdisjoint(step.parents):
                self.problems.append(f"{self._pipeline.name}: {error}")
            resolver.outcomes[step] = Outcome(step, _UNKNOWN, None, "stale", [], [], 0.0)
        if settings is None or self._in_doubt.intersection(step.parents):
            self._in_doubt.add(step)
        self._settings[step.name, step.split] = settings
        return resolver.outcomes[step]

    def _has_these_settings(self, manifest_id: str) -> bool:
        """False if a version, or one that it was made from, is known to have other settings."""
        if (manifest := self._manifest(manifest_id)) is None:
            return True
        then = digest_of(dict(Fingerprint.from_json(manifest.fingerprint).settings))
        now = self._settings.get((manifest.stage, manifest.split))
        return now in (None, then) and all(map(self._is_alike, manifest.parents))
