"""From a stage's name on the command line to its step, and to what the store has of it."""

from shardline.engine.graph import needed_for
from shardline.engine.pipeline import Pipeline
from shardline.engine.resolver import Outcome, Resolver
from shardline.errors import ConfigError
from shardline.stages.base.stage import Step


def find_step(pipeline: Pipeline, stage: str | None, split: str | None) -> Step:
    """By default the last stage that makes rows, on `train` or else on its first split."""
    names = dict.fromkeys(step.name for step in pipeline.steps)
    if stage is not None and stage not in names:
        raise ConfigError(f"There is no stage {stage!r}. The stages are {', '.join(names)}.")
    steps = {step.split: step for step in pipeline.steps if step.name == stage} or pipeline.ends
    if split is None:
        return steps.get("train") or next(iter(steps.values()))
    if split not in steps:
        owner = f"Stage {stage}" if stage else "The pipeline"
        raise ConfigError(f"{owner} has no split {split!r}. It has {', '.join(steps)}.")
    return steps[split]


def find_rows(pipeline: Pipeline, stage: str | None, split: str) -> Step:
    """The step that leaves a split's rows as `stage` does, by default the last."""
    named = {step.name: step for step in pipeline.steps if step.gives_rows and step.split == split}
    if not named:
        splits = dict.fromkeys(step.split for step in pipeline.steps)
        raise ConfigError(f"There is no split {split!r}. The splits are {', '.join(splits)}.")
    if step := named.get(stage) if stage else pipeline.ends.get(split):
        return step
    problem = f"No stage {stage!r} gives" if stage else "The last stage gives no"
    raise ConfigError(f"{problem} {split} rows. These do: {', '.join(named)}.")


def first_stale_or(goal: Step, resolver: Resolver) -> Outcome:
    """The outcome of the first stale step on the way to `goal`, or else its own."""
    steps = resolver.pipeline.steps
    goals = [step for step in steps if step.name == goal.name] if goal.stage.is_gate else [goal]
    for step in needed_for(goals, steps):
        outcome = resolver.outcomes.get(step) or resolver.resolve(step)
        if outcome.status == "stale":
            return outcome
    return resolver.outcomes[goal]
