"""A config in its project: the steps, and the code and files that they stand on right now."""

import os
from collections.abc import Iterable, Mapping
from typing import Any, Literal

from shardline.config import TRAIN
from shardline.config.document import apply_overrides
from shardline.engine.config import config_of
from shardline.engine.given import IN_PYTHON, ConfigLike, document_and_root, path_of, with_targets
from shardline.engine.graph import needed_for
from shardline.errors import ConfigError
from shardline.stages.base.stage import Splits, Step
from shardline.usercode.capture import target_of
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
    """`path` is the config's file, if it has one. `document` is what a file of it would hold."""

    def __init__(
        self, config: ConfigLike, overrides: Overrides = None, force: Iterable[str] = ()
    ) -> None:
        self.path = path_of(config)
        document, root = document_and_root(config)
        apply_overrides(document, overrides or {})
        self.document = with_targets(document, lambda code: target_of(code, root))
        self.config = config_of(self.document, str(self.path or IN_PYTHON))
        super().__init__(self.config.name, root, self.config.store)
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
