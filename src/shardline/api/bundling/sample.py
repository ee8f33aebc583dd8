"""Some of the rows that training had, as a caller would give them."""

from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from shardline.api.bundling.route import Route
from shardline.engine import Step
from shardline.errors import DataError
from shardline.formats.arrays import take_rows
from shardline.store import Manifest, Store
from shardline.tables import read_shard, schema_of
from shardline.tables.reading import RowNumbers

SHARDS, ROWS, VALUES = 8, 256, 6


@dataclass(frozen=True)
class Sample:
    """`rows` are spread over `among`, which holds several whole shards."""

    rows: pa.Table
    among: pa.Table

    def values(self, name: str) -> list[pa.ChunkedArray]:
        """Some values of a column, each as one row. The least and greatest catch a rare label."""
        column = self.rows[name]
        found = [column[row : row + 1] for row in spread(len(column), VALUES)]
        with suppress(pa.ArrowNotImplementedError, KeyError):  # no order, or a later step adds it
            extremes = pc.min_max(self.among[name]).values()
            found += [pa.chunked_array([pa.repeat(value, 1)]) for value in extremes]
        return found


def sample_of(store: Store, manifests: Mapping[Step, Manifest], route: Route) -> Sample:
    """Takes rows from every split, since one split may be small or have few labels."""
    among = _some_shards(store, manifests, route.start)
    rows = take_rows(among, spread(len(among), ROWS))
    for step in route.passed_later:
        had = schema_of(manifests[step.inputs[0]]).names
        made = schema_of(manifests[step]).names
        if added := [name for name in made if name not in (*had, *rows.schema.names)]:
            other = _some_shards(store, manifests, step).select(added)
            other = take_rows(other, np.resize(spread(len(other), ROWS), len(rows)))
            for name in added:
                rows = rows.append_column(name, other[name])
    return Sample(rows, among)


def spread(count: int, most: int) -> RowNumbers:
    """Up to `most` numbers below `count`, evenly apart."""
    return np.linspace(0, count - 1, min(count, most)).round().astype(np.int64)


def _some_shards(store: Store, manifests: Mapping[Step, Manifest], step: Step) -> pa.Table:
    own = step.name, manifests[step].schema
    splits = (made.shards for made in manifests.values() if (made.stage, made.schema) == own)
    shards = [split[place] for split in splits for place in spread(len(split), SHARDS)]
    if not shards:
        raise DataError(f"Stage {step} has no rows to try the bundle on. Check earlier stages.")
    return pa.concat_tables(read_shard(store, shard) for shard in shards)
