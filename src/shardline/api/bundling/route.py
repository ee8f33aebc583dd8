"""The way that one new row takes through a pipeline's graph."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import NoReturn

from shardline.engine import Pipeline, Step
from shardline.errors import ConfigError
from shardline.stages.check import CheckStage
from shardline.stages.concat import ConcatStage
from shardline.stages.decontaminate import DecontaminateStage
from shardline.stages.dedup import DedupStage
from shardline.stages.filter import FilterStage
from shardline.stages.group import GroupStage
from shardline.stages.holdout import HoldoutStage
from shardline.stages.join import JoinStage
from shardline.stages.map import MapStage
from shardline.stages.where import WhereStage

_PICK_ROWS = FilterStage | WhereStage | DedupStage | DecontaminateStage | HoldoutStage | CheckStage


@dataclass(frozen=True)
class Route:
    """`steps` lead from a source to the model's rows. A bundle runs those that are `served`."""

    steps: list[Step]
    served: list[Step]

    @property
    def start(self) -> Step:
        """The step whose columns a caller gives."""
        return self.served[0].inputs[0] if self.served else self.steps[-1]

    @property
    def passed_later(self) -> list[Step]:
        """The steps after the start that are not served. A caller gives the columns they add."""
        later = self.steps[self.steps.index(self.start) + 1 :]
        return [step for step in later if step not in self.served]


def route_of(pipeline: Pipeline) -> Route:
    """The route of a split that is not trained on, if there is one, as new rows are like those."""
    config = pipeline.config
    ends = config.graph.after[(config.train and config.train.input) or config.last]
    split = min(ends, key=lambda name: (name != "validation", name != "test", name == "train"))
    steps = list(_upwards(ends[split], is_training=split == "train"))[::-1]
    return Route(steps, [step for step in steps if _is_served(step, split == "train")])


def refuse(stage: str, why: str, otherwise: str = "") -> NoReturn:
    raise ConfigError(
        f"Stage {stage} cannot be served: {why} {otherwise}"
        "To leave it out of the bundle, give it `serve: false`."
    )


def _upwards(step: Step, is_training: bool) -> Iterator[Step]:
    """The steps from this one back to a source, or to a group, whose input has other rows."""
    yield step
    while step.inputs:
        if step.stage.serve:
            _check(step, is_training)
        elif isinstance(step.stage, GroupStage):
            return
        yield (step := step.inputs[0])


def _check(step: Step, is_training: bool) -> None:
    stage = step.stage
    if isinstance(stage, ConcatStage):
        ways = {
            tuple(s.name for s in _upwards(branch, is_training) if _is_served(s, is_training))
            for branch in step.inputs
        }
        if len(ways) > 1:
            refuse(
                step.name,
                "its inputs go through different stages, and a new row belongs to none of them.",
                f"A bundle can follow the first, {stage.concat[0]}. ",
            )
    elif isinstance(stage, JoinStage):
        if stage.join.how in ("left", "inner"):
            refuse(
                step.name,
                f"it takes columns from {stage.join.other}, whose rows a bundle does not hold.",
                "Callers can give those columns themselves. ",
            )
    elif not isinstance(stage, MapStage | _PICK_ROWS):
        refuse(
            step.name,
            f"a {stage.key} makes each of its rows from many.",
            "Callers can give its columns themselves. ",
        )


def _is_served(step: Step, is_training: bool) -> bool:
    stage = step.stage
    if not isinstance(stage, MapStage):
        return False
    return stage.serve and not (is_training and stage.splits == ("train",))
