"""From a config's stages to its steps, each after its parents."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace

from shardline.stages.base.stage import Graph, Stage, Step


def graph_of(stages: Sequence[Stage], follows: Mapping[str, Sequence[str]]) -> Graph:
    """`follows` has the stages that each one reads. ValueError for a cycle or an unknown name."""
    named = {stage.name: stage for stage in stages}
    graph = Graph()
    gates: dict[str, tuple[Step, ...]] = {}

    def add(stage: Stage, path: list[str]) -> None:
        if stage.name in path:
            circle = " → ".join([*path[path.index(stage.name) :], stage.name][::-1])
            raise ValueError(f"the stages form a cycle: {circle}. Change the `from` of one")
        if stage.name in graph.after:
            return
        for name in follows[stage.name]:
            if name not in named:
                raise ValueError(
                    f"{stage.section}: there is no source or stage {name!r} to read "
                    f"(there are: {', '.join(named)})"
                )
        used = (name for call in stage.calls("") for name in call.uses if name in named)
        for name in (*follows[stage.name], *used):
            add(named[name], [*path, stage.name])
        inputs = [graph.after[name] for name in follows[stage.name]]
        try:
            steps = stage.steps(inputs, graph)
        except ValueError as error:
            raise ValueError(f"{stage.section}: {error}") from None
        above = tuple(dict.fromkeys(step for name in follows[stage.name] for step in gates[name]))
        steps = [replace(step, gates=above) for step in steps]
        gates[stage.name] = tuple(steps) if stage.is_gate else above
        graph.steps += steps
        passing = stage.passing(inputs)
        graph.after[stage.name] = {**passing, **{s.split: s for s in steps if s.gives_rows}}

    for stage in stages:
        add(stage, [])
    return graph


def needed_for(goals: Iterable[Step], steps: list[Step]) -> list[Step]:
    """Those of `steps` that are goals or lead to one, in their order."""
    needed = set(goals)
    for step in reversed(steps):
        if step in needed:
            needed.update(step.awaited)
    return [step for step in steps if step in needed]
