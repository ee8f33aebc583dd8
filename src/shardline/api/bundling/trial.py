"""Runs the bundled stages on rows from training, to learn which columns a caller must give.

A function may read a column only to make the label. Only running the function shows that.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field

import numpy as np
import pyarrow as pa

from shardline.api.bundling.likeness import Observed, differing
from shardline.api.bundling.sample import Sample, spread
from shardline.api.serving.maps import ServedMap, Values, run, values_of
from shardline.errors import ConfigError, ShardlineError
from shardline.formats.arrays import take_rows, take_values
from shardline.stages.calling.failures import isolating

ROWS = 64

Observe = Callable[[Values], Observed]
"""Takes the last stage's columns, and gives each output both as rows and as a batch."""


@dataclass
class Findings:
    """A caller must give the `required` columns.

    `stand_ins` replace the columns that only the label is made from. The outputs that are computed
    from those are `spoilt`.
    """

    required: list[str] = field(default_factory=list)
    stand_ins: Values = field(default_factory=dict)
    spoilt: set[str] = field(default_factory=set)


def sound_rows(serve: Callable[[Values], object], rows: pa.Table) -> pa.Table:
    """Some rows that no stage fails on. Training filtered out the others, or set them aside."""

    def attempt(some: np.ndarray) -> None:
        serve(values_of(take_rows(rows, some)))

    results = list(isolating(attempt, np.arange(len(rows)), retries=0, isolates=True))
    good = [some for some, result in results if not isinstance(result, Exception)]
    if not good:
        raise ConfigError(
            f"The bundle fails on rows from training. {results[0][1]}\nDeclare the files that the "
            "stage reads under `files:`, and serve the stages that it builds on. To leave the "
            "stage out of the bundle, give it `serve: false`."
        )
    numbers = np.concatenate(good)
    return take_rows(rows, numbers[spread(len(numbers), ROWS)])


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
        self._truth = observe(run(maps, self._values))
        self._features = features

    def findings(self) -> Findings:
        """Tries each column in turn: without it, and then with a stand-in for it."""
        found = Findings()
        for name in list(self._values):
            others = {key: column for key, column in self._values.items() if key != name}
            changed = self._changes(others)
            if changed is not None and changed <= {name} and not self._matters(changed, name):
                self._values = others
                self._truth = {key: v for key, v in self._truth.items() if key not in changed}
            elif stand_in := self._stand_in(name, found.spoilt):
                found.stand_ins[name] = stand_in
            else:
                found.required.append(name)
        return found

    def _stand_in(self, name: str, spoilt: set[str]) -> pa.ChunkedArray | None:
        """One value to use in every row, if the column decides the label and no feature."""
        changed, first = set(), None
        for value in self._sample.values(name):
            column = take_values(value, np.zeros(len(self._sample.rows), np.int64))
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
        """The outputs that differ with these inputs, or None if a stage fails on them."""
        try:
            return (
                differing(self._truth, self._observe(run(self._maps, values))) if values else None
            )
        except ShardlineError:
            return None

    def _matters(self, changed: set[str], column: str) -> bool:
        if self._features is None:
            return bool(changed - {self._label, column})
        return not changed.isdisjoint(self._features)
