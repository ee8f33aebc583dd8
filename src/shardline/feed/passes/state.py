"""Where a pass stands, and that place as JSON."""

from collections.abc import Mapping
from dataclasses import asdict, dataclass, replace
from typing import Any, Self

from shardline.errors import ConfigError
from shardline.feed.options import integer
from shardline.feed.recipe import Recipe

VERSION = 1  # raised when the same options come to give another order


@dataclass(frozen=True)
class Span:
    """`count` steps from `step` of `epoch` on, where an epoch has `per_epoch` of them."""

    epoch: int
    step: int
    count: int
    per_epoch: int
    repeats: bool = False  # whether the next pass is as many steps again, not the next epoch

    @property
    def steps(self) -> range:
        """The steps, counted from the start of epoch 0."""
        start = self.epoch * self.per_epoch + self.step
        return range(start, start + self.count)

    def after(self, consumed: int) -> Self:
        """What is left. A finished epoch keeps its number until the next one has begun."""
        if not consumed:
            return self
        epoch, last = divmod(self.steps[consumed - 1], self.per_epoch)
        return replace(self, epoch=epoch, step=last + 1, count=self.count - consumed)

    def next_pass(self) -> Self:
        if self.repeats:
            return replace(self.after(self.count), count=self.count)
        return replace(self, epoch=self.epoch + 1, step=0, count=self.per_epoch)


def save(recipe: Recipe, left: Span) -> dict[str, Any]:
    return {**_identity(recipe), "epoch": left.epoch, "step": left.step, "remaining": left.count}


def restore(recipe: Recipe, state: Mapping[str, Any]) -> Span:
    """The steps that `state` had left. Raises ConfigError if they would hold other rows here."""
    here = _identity(recipe)
    needed = {*here, "epoch", "step", "remaining"} - {"mix"}
    if not isinstance(state, Mapping) or not needed <= state.keys():
        raise ConfigError("This is not a feed's state. Pass the dict that `.state()` returned.")
    differences = [
        f"{name} was {state.get(name)!r} and is {value!r}"
        for name, value in ({"mix": None} | here).items()
        if state.get(name) != value
    ]
    if differences:
        raise ConfigError(
            f"The state belongs to other data or another order: {'; '.join(differences)}. "
            "Make the feed as it was, or start a new epoch."
        )
    steps = recipe.schedule.steps
    return Span(
        integer("epoch", state["epoch"], 0),
        integer("step", state["step"], 0, steps),
        integer("remaining", state["remaining"], 0),
        steps,
    )


def _identity(recipe: Recipe) -> dict[str, Any]:
    return {
        "version": VERSION,
        "data": recipe.shards.digest,
        "rows": recipe.schedule.rows,
        "batch_size": recipe.schedule.batch_size,
        "drop_remainder": recipe.schedule.drop_remainder,
        **asdict(recipe.order),
        **({"mix": recipe.mixture.to_json()} if recipe.mixture else {}),
    }
