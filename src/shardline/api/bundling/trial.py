"""Runs the bundled stages on rows from training, to learn what their config does not say.

A function may shuffle rows or draw random numbers, and it may need the label's column only to make
the label. Nothing but running it tells.
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pyarrow as pa

from shardline.api.bundling.route import refuse
from shardline.api.bundling.sample import Sample, spread
from shardline.api.serving.maps import ServedMap, Values, run, values_of
from shardline.errors import ConfigError, ShardlineError
from shardline.formats.arrays import selectable_table
from shardline.stages.calling.failures import isolating
from shardline.usercode.batches import to_python

ROWS = 64

Observed = dict[str, Any]
Observe = Callable[[Values], Observed]
"""From the last stage's columns to all that comes of them, with a value for each row."""


@dataclass
class Findings:
    """What a caller must give, what stands in for the label's columns, and what that spoils."""

    required: list[str] = field(default_factory=list)
    stand_ins: Values = field(default_factory=dict)
    spoilt: set[str] = field(default_factory=set)


def sound_rows(serve: Callable[[Values], object], rows: pa.Table) -> pa.Table:
    """Some that every stage takes. The others were filtered out or set aside in training."""

    def attempt(some: np.ndarray) -> None:
        serve(values_of(rows.take(some)))

    results = list(isolating(attempt, np.arange(len(rows)), retries=0, isolates=True))
    good = [some for some, result in results if not isinstance(result, Exception)]
    if not good:
        raise ConfigError(
            f"The bundle fails on rows from training. {results[0][1]}\nDeclare the files that the "
            "stage reads under `files:`, and serve the stages that it builds on. To pass over it, "
            "give it `serve: false`."
        )
    numbers = np.concatenate(good)
    return rows.take(numbers[spread(len(numbers), ROWS)])


def check_steady(maps: Sequence[ServedMap], rows: pa.Table) -> None:
    """Refuses a stage whose result for a row goes by chance, or by the row's place."""
    values, order = values_of(rows), np.random.default_rng(0).permutation(len(rows))
    for stage in maps:
        made = stage(values)
        if _differing(listed(made), listed(stage(values))):
            refuse(
                stage.name,
                "it gives other results each time for the same rows.",
                "If it is an augmentation, limit it with `splits: [train]`. ",
            )
        if _differing(listed(_taken(made, order)), listed(stage(_taken(values, order)))):
            refuse(stage.name, "it reorders rows, or its result for a row goes by the row's place.")
        values = made


class Trial:
    """`features` are the outputs that matter. By default those are all but the `label`."""

    def __init__(
        self,
        maps: Sequence[ServedMap],
        sample: Sample,
        observe: Observe,
        label: str,
        features: Sequence[str] | None,
    ) -> None:
        self._maps, self._sample, self._observe, self._label = maps, sample, observe, label
        self._values = values_of(sample.rows)
        self.truth = observe(run(maps, self._values))
        self._features = features

    def findings(self) -> Findings:
        """Each column in turn is taken away, or else replaced, if no feature changes by that."""
        found = Findings()
        for name in list(self._values):
            others = {key: column for key, column in self._values.items() if key != name}
            changed = self._changes(others)
            if changed is not None and changed <= {name} and not self._matters(changed, name):
                self._values = others
                self.truth = {key: v for key, v in self.truth.items() if key not in changed}
            elif stand_in := self._stand_in(name, found.spoilt):
                found.stand_ins[name] = stand_in
            else:
                found.required.append(name)
        return found

    def _stand_in(self, name: str, spoilt: set[str]) -> pa.ChunkedArray | None:
        """A value for every row, if the column decides the label and no feature."""
        changed, first = set(), None
        for value in self._sample.values(name):
            column = value.take(np.zeros(len(self._sample.rows), np.int64))
            if (changes := self._changes(self._values | {name: column})) is None:
                continue
            if self._matters(changes, name):
                return None
            changed |= changes
            first = first or value
        if first is None or self._label not in {name, *changed}:
            return None
        spoilt |= changed
        return first

    def _changes(self, values: Values) -> set[str] | None:
        """The outputs that differ with these inputs. None if a stage fails."""
        try:
            return (
                _differing(self.truth, self._observe(run(self._maps, values))) if values else None
            )
        except ShardlineError:
            return None

    def _matters(self, changed: set[str], column: str) -> bool:
        if self._features is None:
            return bool(changed - {self._label, column})
        return not changed.isdisjoint(self._features)


def listed(values: Values) -> Observed:
    return {name: to_python(column) for name, column in values.items()}


def _taken(values: Values, order: np.ndarray) -> Values:
    return values_of(selectable_table(pa.table(values)).take(order))


def _differing(one: Observed, other: Observed) -> set[str]:
    return {name for name in one if name not in other or not _is_close(one[name], other[name])}


def _is_close(one: Any, other: Any) -> bool:
    """Equal but for rounding, which a sum in another order may change."""
    if isinstance(one, Mapping) and isinstance(other, Mapping):
        return one.keys() == other.keys() and not _differing(dict(one), dict(other))
    if isinstance(one, np.ndarray) and isinstance(other, np.ndarray):
        if one.shape != other.shape or object in (one.dtype, other.dtype):
            return one.shape == other.shape and _is_close(one.tolist(), other.tolist())
        if one.dtype.kind == other.dtype.kind == "f":
            return np.allclose(one, other, rtol=1e-5, atol=1e-6, equal_nan=True)
        return np.array_equal(one, other)
    if isinstance(one, list | tuple) and isinstance(other, list | tuple):
        return len(one) == len(other) and all(map(_is_close, one, other))
    if isinstance(one, float) and isinstance(other, float):
        return one == other or _is_close(np.array([one]), np.array([other]))
    return type(one) is type(other) and one == other
