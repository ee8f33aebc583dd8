"""How what a map function returns joins its input: by the rules of `datasets.map`."""

from collections.abc import Callable, Collection, Mapping
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from shardline.config import BatchFormat
from shardline.errors import DataError
from shardline.usercode.batches import Batch, as_batch, reader
from shardline.usercode.returned import to_arrow
from shardline.usercode.snapshots import snapshot

Function = Callable[[Any], Any]

NO_COLUMN = "no column is left. Return one, or take one out of `remove_columns`."


class Mapped(NamedTuple):
    """A batch's result, and the batch's row that each of its rows stands for, if that is known."""

    table: pa.Table
    origins: np.ndarray | None


def map_batch(
    function: Function, table: pa.Table, batch_format: BatchFormat, remove: Collection[str]
) -> Mapped:
    """Returned columns are added or overwrite; the others stay, less those to `remove`."""
    batch = as_batch(table, batch_format)
    inputs = columns_of(batch)
    result = function(batch)
    left = batch.as_they_are() if isinstance(batch, Batch) else inputs
    kept = {name: values for name, values in left.items() if name not in remove}
    returned = kept if result is batch or result is None else columns_of(result)
    columns = {**kept, **returned}
    if isinstance(batch, Batch):
        columns = {name: batch.unread(values) for name, values in columns.items()}
    columns = _typed(columns, inputs, batch_format)
    lengths = {name: len(columns[name]) for name in returned}
    if len(set(lengths.values())) > 1:
        listed = ", ".join(f"{name!r} has {length}" for name, length in lengths.items())
        raise DataError(f"the returned columns differ in length: {listed}. Make them equal.")
    rows = next(iter(lengths.values()), len(table))
    if rows == 0:
        return Mapped(pa.table({name: column[:0] for name, column in columns.items()}), None)
    if left_over := [name for name, column in columns.items() if len(column) != rows]:
        raise DataError(
            f"the function made {rows} rows from {len(table)}, so the input columns that it did "
            f"not return no longer fit. Return them too, or add "
            f"`remove_columns: [{', '.join(left_over)}]`."
        )
    return Mapped(_table(columns), np.arange(rows) if rows == len(table) else None)


def map_rows(
    function: Function, table: pa.Table, batch_format: BatchFormat, remove: Collection[str]
) -> Mapped:
    """The same for a function of one row. It returns a dict, or a list of none or more.

    A column that it leaves as it was stays in Arrow, so every type and value survives.
    """
    batch = Batch.of(table, batch_format)
    unread = set(map(id, batch.as_they_are().values()))
    rows: list[Mapping[str, Any]] = []
    origins: list[int] = []
    for index in range(len(table)):
        row = batch.row(index)
        try:
            result = function(row)
        except Exception as error:
            error.add_note(
                f"It failed on number {index + 1} of these rows{_file_of(table, index)}."
            )
            raise
        made = rows_of(result, row, remove, unread)
        rows += made
        origins += [index] * len(made)
    if not rows:
        return Mapped(table.slice(0, 0).drop_columns(list(remove)), None)
    names = dict.fromkeys(name for row in rows for name in row)
    columns = {name: batch.rejoin(name, [row.get(name) for row in rows], origins) for name in names}
    return Mapped(_table(typed_columns(columns, table, batch_format)), np.array(origins))


def rows_of(
    result: Any, row: Batch, remove: Collection[str], unread: Collection[int]
) -> list[dict[str, Any]]:
    """The rows that a function made of `row`. Values with an id in `unread` are whole columns."""
    rows = []
    for made in result if isinstance(result, list) else [result]:
        if not isinstance(made, Mapping):
            raise DataError(
                f"the function returned {type(made).__name__}. Return a dict of the row's "
                "new values, or a list of such dicts; an empty list drops the row."
            )
        kept = {name: value for name, value in row.as_they_are().items() if name not in remove}
        values = kept if made is row else {**kept, **made}
        rows.append({name: v if id(v) in unread else snapshot(v) for name, v in values.items()})
    return rows


def _file_of(table: pa.Table, index: int) -> str:
    """An image source gives each row a file of its own, and names it in the column `path`."""
    path = table["path"][index].as_py() if "path" in table.schema.names else None
    return f", whose path is {path}" if isinstance(path, str) else ""


def columns_of(batch: Any) -> Mapping[str, Any]:
    if isinstance(batch, Batch):
        return batch.as_they_are()
    if isinstance(batch, pa.Table | pa.RecordBatch):
        return dict(zip(batch.schema.names, batch.columns, strict=True))
    if isinstance(batch, Mapping) or hasattr(batch, "iloc"):
        return dict(batch.items())
    raise DataError(
        f"the function returned {type(batch).__name__}. Return a dict of columns or an Arrow table."
    )


def typed_columns(
    columns: Mapping[str, Any], before: pa.Table, batch_format: BatchFormat
) -> dict[str, Any]:
    return _typed(columns, columns_of(before), batch_format)


def _typed(
    columns: Mapping[str, Any], inputs: Mapping[str, pa.ChunkedArray], batch_format: BatchFormat
) -> dict[str, Any]:
    read, typed = reader(batch_format), {}
    for name, values in columns.items():
        if not isinstance(name, str):
            raise DataError(f"a returned column is named {name!r}. Name columns with text.")
        if name in inputs:
            typed[name] = to_arrow(name, values, inputs[name].type, read, [inputs[name]])
            if typed[name] is not values:
                _require_nanoseconds(name, inputs[name], typed[name].type)
        else:
            typed[name] = to_arrow(name, values, None, read, inputs.values())
    return typed


def _require_nanoseconds(name: str, before: pa.ChunkedArray, now: pa.DataType) -> None:
    """Python's time of day is the one value that cannot hold all that Arrow's does."""
    are_times = "time64[ns]" in str(before.type) and "time64" in str(now)
    if are_times and pa.chunked_array([before.to_pylist()], before.type) != before:
        raise DataError(
            f"column {name!r} holds times of day in nanoseconds, which Python would cut. Change "
            "it under `batch_format: arrow`."
        )


def _table(columns: Mapping[str, Any]) -> pa.Table:
    if not columns:
        raise DataError(NO_COLUMN)
    return pa.table(columns)
