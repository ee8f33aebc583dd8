"""Refuses a stage whose result for a row depends on more than that row. Only a trial can tell."""

from collections.abc import Sequence

import numpy as np
import pyarrow as pa

from shardline.api.bundling.likeness import as_lists, differing
from shardline.api.bundling.route import refuse
from shardline.api.bundling.sample import spread
from shardline.api.serving.maps import ServedMap, Values, values_of
from shardline.formats.arrays import take_rows

ALONE = 4


def check_steady(maps: Sequence[ServedMap], unused: Sequence[ServedMap], rows: pa.Table) -> None:
    """`unused` are the same stages, loaded again so that they have seen no rows."""
    values = values_of(rows)
    for stage, twin in zip(maps, unused, strict=True):
        values = _checked(stage, twin, values, len(rows))


def _checked(stage: ServedMap, twin: ServedMap, values: Values, count: int) -> Values:
    made = stage(values)

    def differs_on(rows: np.ndarray, stage: ServedMap = stage) -> bool:
        expected, again = _taken(made, rows), stage(_taken(values, rows))
        return bool(differing(as_lists(expected), as_lists(again), roughly=True))

    if differs_on(np.arange(count)):
        refuse(
            stage.name,
            "it gives different results each time for the same rows.",
            "If it is an augmentation, limit it with `splits: [train]`. ",
        )
    shuffled = np.random.default_rng(0).permutation(count)
    if any(map(differs_on, [shuffled, *spread(count, ALONE)[:, None]])):
        refuse(
            stage.name,
            "it reorders rows, or its result for a row depends on the other rows in its batch.",
            "Compute statistics over many rows in a `fit` stage. ",
        )
    if differs_on(np.arange(count)[::-1], twin):
        refuse(
            stage.name,
            "its result depends on the rows that it saw before, or on when it was loaded.",
            "Learn a vocabulary or the like in a `fit` stage. ",
        )
    return made


def _taken(values: Values, rows: np.ndarray) -> Values:
    return values_of(take_rows(pa.table(values), rows))
