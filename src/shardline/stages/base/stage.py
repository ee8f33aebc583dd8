"""A pipeline as a graph of steps, each of them one stage on one split."""

from collections.abc import Iterable
from dataclasses import dataclass, field

from shardline.config import (
    EXPORT,
    SOURCE,
    TRAIN,
    Config,
    Export,
    FitStage,
    HoldoutStage,
    MapStage,
    Source,
    Train,
)


@dataclass(frozen=True)
class Step:
    """`inputs` give the step its rows, and `uses` its fitted values."""

    name: str
    split: str
    stage: Source | MapStage | FitStage | HoldoutStage | Export | Train = field(
        compare=False, repr=False
    )
    inputs: tuple["Step", ...] = field(default=(), compare=False, repr=False)
    uses: tuple["Step", ...] = field(default=(), compare=False, repr=False)

    earlier_fits: tuple["Step", ...] = field(default=(), compare=False, repr=False)

    @property
    def parents(self) -> tuple["Step", ...]:
        return self.inputs + self.uses

    @property
    def upstream(self) -> list["Step"]:
        """The steps that its rows come through, the nearest first."""
        return [step for parent in self.inputs for step in (parent, *parent.upstream)]

    @property
    def gives_rows(self) -> bool:
        return not isinstance(self.stage, FitStage | Train)

    def __str__(self) -> str:
        return self.name if isinstance(self.stage, Train) else f"{self.name} ({self.split})"


def steps_of(config: Config) -> list[Step]:
    """Every step, each after its parents. Training, if there is any, comes last."""
    latest = {split: Step(SOURCE, split, config.source) for split in config.source.splits}
    fits: dict[str, Step] = {}
    steps = list(latest.values())
    for stage in config.stages:
        match stage:
            case FitStage():
                uses = tuple(fits[name] for name in stage.uses)
                new = [Step(stage.name, stage.split, stage, (latest[stage.split],), uses)]
                fits[stage.name] = new[0]
            case MapStage():
                uses = tuple(fits[name] for name in stage.uses)
                splits = [split for split in latest if split in (stage.splits or latest)]
                new = [Step(stage.name, split, stage, (latest[split],), uses) for split in splits]
            case HoldoutStage(holdout=holdout):
                whole = (latest[holdout.of],)
                way = [*whole, *whole[0].upstream]
                seen = tuple(fit for fit in fits.values() if fit.inputs[0] in way)
                new = [
                    Step(stage.name, s, stage, whole, (), seen) for s in (holdout.of, holdout.into)
                ]
        steps += new
        latest |= {step.split: step for step in new if step.gives_rows}
    exported = {
        s: Step(EXPORT, s, export, (latest[s],)) for export in config.export for s in latest
    }
    steps += exported.values()
    if train := config.train:
        if config.feed.format == "tfrecord":
            latest["train"] = exported["train"]
        data = tuple(latest[split] for split in ("train", "validation") if split in latest)
        names = (name for call in (train, *config.feed.hooks.values()) for name in call.uses)
        uses = tuple(fits[name] for name in dict.fromkeys(names))
        steps.append(Step(TRAIN, "train", train, data, uses))
    return steps


def needed_for(goals: Iterable[Step], steps: list[Step]) -> list[Step]:
    """Those of `steps` that are goals or lead to one, in their order."""
    needed = set(goals)
    for step in reversed(steps):
        if step in needed:
            needed.update(step.parents)
    return [step for step in steps if step in needed]
