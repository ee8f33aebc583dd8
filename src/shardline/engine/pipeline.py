"""A config in its project: the steps, and the code and files that they stand on right now."""

import os
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any, Literal

from shardline.cluster.origin import Origin
from shardline.config import FitStage, Hook, MapStage, Train, find_root, load_config
from shardline.config.source import Generator, HubDataset
from shardline.errors import ConfigError
from shardline.lineage import Fingerprint, ProjectCode, Unfollowed
from shardline.lineage.variables import variable_digests
from shardline.sources import DeclaredFile, Piece, discover, pinned, resolve_declared
from shardline.stages.base.stage import Step, needed_for, steps_of
from shardline.store import Store
from shardline.usercode.calls import check_stage, check_training

ConfigPath = str | os.PathLike[str]
Code = MapStage | FitStage | Train | Generator | Hook
Goal = Literal["preprocess", "train", "pipeline"]
Overrides = Mapping[str, Any] | None

SET_ASIDE = "set-aside rows"
"""Among the stages to `force`, this has the rows that were set aside tried again."""


@dataclass(frozen=True)
class Inspected:
    """What a stage stands on. `code` is false if the stage is pinned or never cached."""

    code: Fingerprint | None
    files: dict[str, DeclaredFile]
    fingerprint: Fingerprint


def forcing(force: Iterable[str], retry_set_aside: bool) -> tuple[str, ...]:
    """Both as the one parameter that flows take."""
    return (*([force] if isinstance(force, str) else force), *[SET_ASIDE] * retry_set_aside)


class Pipeline:
    """Looks at each file and each stage's code once, so that all of a run sees the same."""

    def __init__(
        self, config: ConfigPath, overrides: Overrides = None, force: Iterable[str] = ()
    ) -> None:
        self.config = load_config(Path(config), overrides)
        self.root = find_root(Path(config))
        self.origin = Origin.of(self.root)
        self.declared: dict[str, DeclaredFile] = {}
        self.store = Store.at(self.config.store, self.root)
        self.steps = steps_of(self.config)
        asked = frozenset([force] if isinstance(force, str) else force)
        self.forced, self.retries_set_aside = asked - {SET_ASIDE}, SET_ASIDE in asked
        self._code = ProjectCode(self.root)
        self._inspected: dict[str, Inspected] = {}
        names = list(dict.fromkeys(step.name for step in self.steps))
        if unknown := self.forced.difference(names):
            raise ConfigError(f"Cannot force {min(unknown)!r}: the stages are {', '.join(names)}.")

    def steps_for(self, goal: Goal) -> list[Step]:
        """The steps of the flow of this name, each after its parents."""
        training = [step for step in self.steps if isinstance(step.stage, Train)]
        if goal == "preprocess":
            return [step for step in self.steps if step not in training]
        if goal == "pipeline":
            return self.steps
        if not training:
            raise ConfigError(f"{self.config.name} has no `train` section. Add one, or preprocess.")
        return needed_for(training, self.steps)

    @cached_property
    def pieces(self) -> dict[str, list[Piece]]:
        source = self.config.source
        return {split: discover(self.root, source, split) for split in source.splits}

    @cached_property
    def hub_datasets(self) -> dict[str, list[HubDataset]]:
        source = self.config.source
        return {s: [pinned(entry, s) for entry in source.hub_datasets(s)] for s in source.splits}

    def inspect(self, name: str, stage: Code) -> Inspected:
        if name not in self._inspected:
            self._inspected[name] = self._inspect(stage)
        return self._inspected[name]

    @property
    def code_fingerprints(self) -> list[Fingerprint]:
        """Those of the stages that have been inspected, as `declared` holds their files."""
        return [found.code for found in self._inspected.values() if found.code]

    def check_call(self, stage: MapStage | FitStage | Train | Generator) -> None:
        """Refuse a stage's code now if it could not be called as configured."""
        if isinstance(stage, Train):
            check_training(self._code, stage, self.config.feed.hooks)
        else:
            check_stage(self._code, stage)

    def _declare(self, uri: str) -> DeclaredFile:
        if uri not in self.declared:
            origin = self.origin
            file = origin.resolve(uri, self.store) if origin else resolve_declared(self.root, uri)
            self.declared[uri] = file
        return self.declared[uri]

    def _inspect(self, stage: Code) -> Inspected:
        by_hand = stage.version is not None or not stage.cache
        code = None if by_hand else self._code.fingerprint(stage.target, stage.args)
        if not all(name in os.environ for name in stage.env):
            self._code.load(stage.target)  # which may set them, as load_dotenv() does
        env = variable_digests(stage.env)
        if self.origin:
            self.origin.check_variables(env)
        files = {name: self._declare(uri) for name, uri in stage.files.items()}
        settings = {f"args.{name}": value for name, value in stage.args.items()}
        fingerprint = (
            (code or Fingerprint())
            .with_settings({"code": stage.target, "version": stage.version, **settings})
            .with_variables(env)
            .with_files({name: file.digest for name, file in files.items()})
        )
        if stage.cache:
            code = replace(code or Unfollowed(), env=env)
        return Inspected(code, files, fingerprint)
