"""A kind of stage, and the steps that a stage takes: one for each split that it works on."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, ClassVar

from pydantic import Field

from shardline.config.base import TRAIN, Call, Name, Section, SomeNames
from shardline.config.batching import Resources
from shardline.lineage import Fingerprint
from shardline.usercode.project import Project

if TYPE_CHECKING:
    from shardline.stages.base.work import Draft, Work


@dataclass(frozen=True)
class Step:
    """`inputs` give the step its rows, and `uses` its fitted values. It also waits for `gates`."""

    name: str
    split: str
    stage: "Stage" = field(compare=False, repr=False)
    inputs: tuple["Step", ...] = field(default=(), compare=False, repr=False)
    uses: tuple["Step", ...] = field(default=(), compare=False, repr=False)
    warnings: tuple[str, ...] = field(default=(), compare=False, repr=False)
    gates: tuple["Step", ...] = field(default=(), compare=False, repr=False)

    @property
    def awaited(self) -> tuple["Step", ...]:
        return self.parents + self.gates

    @property
    def parents(self) -> tuple["Step", ...]:
        return self.inputs + self.uses

    @property
    def upstream(self) -> list["Step"]:
        """The steps that its rows come through, each once, the nearest first."""
        found = list(dict.fromkeys(self.inputs))
        for step in found:
            found += [parent for parent in dict.fromkeys(step.inputs) if parent not in found]
        return found

    @property
    def gives_rows(self) -> bool:
        return self.stage.gives_rows

    @property
    def is_training(self) -> bool:
        return (self.name, self.split) == (TRAIN, "train")

    def __str__(self) -> str:
        return self.stage.title(self.split)


Splits = Mapping[str, Step]
"""For each split, the step that leaves its rows as they are at some point of the graph."""


@dataclass
class Graph:
    """The steps so far, each after its parents, and the splits as each stage leaves them."""

    steps: list[Step] = field(default_factory=list)
    after: dict[str, Splits] = field(default_factory=dict)

    def values(self, calls: Iterable[Call]) -> tuple[Step, ...]:
        """The fits that these calls use."""
        fits = {step.name: step for step in self.steps if not step.gives_rows}
        names = dict.fromkeys(name for call in calls for name in call.uses)
        for name in names:
            if name not in fits:
                raise ValueError(
                    f"uses: {name!r} is not an earlier fit stage "
                    f"(there are: {', '.join(fits) or 'none'})"
                )
        return tuple(fits[name] for name in names)


class Stage(Section):
    """A stage's config, and all that the engine asks of its kind.

    `key` is the config key that marks the kind. Raise `revision` when a change to the kind's own
    code gives other results: from 2 on it is part of the fingerprint. What follows a gate starts
    only once all of the gate's splits are done.
    """

    key: ClassVar[str]
    revision: ClassVar[int] = 1
    gives_rows: ClassVar[bool] = True
    is_gate: ClassVar[bool] = False

    name: Name
    input: Name | None = Field(default=None, alias="from")
    serve: bool = True

    @property
    def section(self) -> str:
        """Where the config has it."""
        return f"stages.{self.name}"

    @property
    def resources(self) -> Resources:
        """What each of its tasks reserves."""
        return self if isinstance(self, Resources) else Resources()

    def title(self, split: str) -> str:
        """What messages call its step on a split."""
        return f"{self.name} ({split})"

    def follows(self, default: str) -> Sequence[str]:
        """The stages whose rows it reads."""
        return [self.input or default]

    def steps(self, inputs: Sequence[Splits], graph: Graph) -> list[Step]:
        """`inputs` has an entry for each name in `follows`. A ValueError refuses the config."""
        raise NotImplementedError

    def passing(self, inputs: Sequence[Splits]) -> Splits:
        """The splits that go on as they are, unless it has a step for them."""
        return inputs[0] if inputs else {}

    def draft(self, work: "Work") -> "Draft":
        """What a step gives. All work goes through `work`, so this is its plan too."""
        raise NotImplementedError

    def calls(self, split: str) -> Sequence[Call]:
        """The project's code that it runs."""
        return [self] if isinstance(self, Call) else []

    def check_code(self, project: Project, split: str) -> None:
        """Refuse now the code that could not be called as the config says."""

    def reworded(self, message: str) -> str:
        """An error or a warning, with keys spelt as this stage's config has them."""
        return message

    def revised(self, fingerprint: Fingerprint) -> Fingerprint:
        raised = {f"Shardline's {self.key}": self.revision} if self.revision > 1 else {}
        return fingerprint.with_settings(raised)


class SplitStage(Stage):
    """A stage that does the same to each split, or to those under `splits`."""

    splits: SomeNames | None = None

    def steps(self, inputs: Sequence[Splits], graph: Graph) -> list[Step]:
        rows = inputs[0]
        return [
            Step(self.name, split, self, (rows[split],), graph.values(self.calls(split)))
            for split in self.chosen(rows)
        ]

    def chosen(self, splits: Iterable[str]) -> list[str]:
        there = list(splits)
        require_splits(self.splits or (), there)
        return [split for split in there if split in (self.splits or there)]


def require_splits(wanted: Iterable[str], there: Iterable[str]) -> None:
    splits = list(there)
    for split in wanted:
        if split not in splits:
            raise ValueError(f"it needs a split named {split!r} (there are: {', '.join(splits)})")
