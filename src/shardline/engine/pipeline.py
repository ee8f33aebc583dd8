"""A config in its project: the steps, and the code and files that they stand on right now."""

import os
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any, Literal

from shardline.config import TRAIN, find_root
from shardline.engine.config import load_config
from shardline.engine.graph import needed_for
from shardline.errors import ConfigError
from shardline.stages.base.stage import Splits, Step
from shardline.usercode.project import Project

ConfigPath = str | os.PathLike[str]
Goal = Literal["preprocess", "train", "pipeline"]
Overrides = Mapping[str, Any] | None

SET_ASIDE = "set-aside rows"
"""Among the stages to `force`, this has the rows that were set aside tried again."""


def forcing(force: Iterable[str], retry_set_aside: bool) -> tuple[str, ...]:
    """Both as the one parameter that flows take."""
    return (*([force] if isinstance(force, str) else force), *[SET_ASIDE] * retry_set_aside)


class Pipeline(Project):
    def __init__(
        self, config: ConfigPath, overrides: Overrides = None, force: Iterable[str] = ()
    ) -> None:
        self.config = load_config(Path(config), overrides)
        super().__init__(self.config.name, find_root(Path(config)), self.config.store)
        self.steps = self.config.graph.steps
        asked = frozenset(forcing(force, retry_set_aside=False))
        self.forced, self.retries_set_aside = asked - {SET_ASIDE}, SET_ASIDE in asked
        names = list(dict.fromkeys(step.name for step in self.steps))
        if unknown := self.forced.difference(names):
            raise ConfigError(f"Cannot force {min(unknown)!r}: the stages are {', '.join(names)}.")

    @property
    def ends(self) -> Splits:
        """The splits as the last stage leaves them."""
        return self.config.graph.after[self.config.last]

    def steps_for(self, goal: Goal) -> list[Step]:
        """The steps of the flow of this name, each after its parents."""
        training = [step for step in self.steps if step.name == TRAIN]
        if goal == "preprocess":
            return [step for step in self.steps if step not in training]
        if goal == "pipeline":
            return self.steps
        if not training:
            raise ConfigError(f"{self.name} has no `train` section. Add one, or preprocess.")
        return needed_for(training, self.steps)
