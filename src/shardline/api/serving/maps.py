"""The served stages, on rows in memory: the same calls as in training, and a row for each row."""

from collections.abc import Iterable, Mapping
from pathlib import Path

import numpy as np
import pyarrow as pa

from shardline.api.serving.code import Code
from shardline.api.serving.description import Map
from shardline.errors import DataError
from shardline.formats.schema import conform, schema_from_text, unify
from shardline.usercode.code import blame
from shardline.usercode.results import map_batch, map_rows

Values = dict[str, pa.ChunkedArray]
"""Columns of one length, by name."""


class ServedMap:
    def __init__(self, folder: Path, stage: Map) -> None:
        self.name = stage.name
        self._stage, self._takes = stage, types_of(stage.takes)
        with blame(f"Stage {stage.name}"):
            self._code = Code(folder, stage.call)
            self.function = self._code.build()

    def __call__(self, values: Values) -> Values:
        """Runs the stage. The columns that it does not read are kept for later stages."""
        stage = self._stage
        with blame(f"Stage {stage.name}"):
            if missing := [name for name in stage.reads or () if name not in values]:
                raise DataError(f"it reads {missing[0]!r}, and there is no such column.")
            given = typed(values, self._takes, stage.reads)
            with self._code.running():
                made = self._in_batches(given)
        gone = {*given.schema.names, *stage.remove_columns}
        kept = {name: column for name, column in values.items() if name not in gone}
        return kept | values_of(made)

    def _in_batches(self, table: pa.Table) -> pa.Table:
        size = self._stage.batch_size
        if len(table) <= size:
            return self._batch(table)
        parts = [self._batch(table.slice(start, size)) for start in range(0, len(table), size)]
        schema = unify(part.schema for part in parts)
        return pa.concat_tables(conform(part, schema) for part in parts)

    def _batch(self, table: pa.Table) -> pa.Table:
        stage = self._stage
        remove = [name for name in table.schema.names if name in stage.remove_columns]
        mapper = map_batch if stage.batched else map_rows
        made, origins = mapper(self.function, table, stage.batch_format, remove)
        if origins is None or not np.array_equal(origins, np.arange(len(table))):
            raise DataError(
                f"it dropped or added rows ({len(table)} became {len(made)}), so the results would "
                "not line up with the input. Leave out the rows that it does this to, or drop "
                "rows in a `filter` stage, which a bundle skips."
            )
        return made


def run(maps: Iterable[ServedMap], values: Values) -> Values:
    for stage in maps:
        values = stage(values)
    return values


def typed(
    values: Values, types: Mapping[str, pa.DataType], names: Iterable[str] | None = None
) -> pa.Table:
    """A table of the columns that are present, widened to the types that they had in training."""
    table = pa.table({name: values[name] for name in names or types if name in values})
    if all(field.type == types[field.name] for field in table.schema):
        return table
    stored = pa.schema({name: types[name] for name in table.schema.names})
    return conform(table, unify([stored, table.schema]))


def values_of(table: pa.Table) -> Values:
    return dict(zip(table.schema.names, table.columns, strict=True))


def types_of(schema: str) -> dict[str, pa.DataType]:
    return {field.name: field.type for field in schema_from_text(schema)}
