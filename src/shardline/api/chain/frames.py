"""A DataFrame, an Arrow table or a `datasets.Dataset` as Arrow tables, with no value changed."""

import sys
from collections.abc import Iterator
from numbers import Integral
from typing import Any

import pyarrow as pa

from shardline.config import Source
from shardline.errors import DataError
from shardline.formats.schema import empty_table
from shardline.sources import as_declared
from shardline.sources.hub import embedded_rows
from shardline.sources.readers.typed import BATCH_BYTES, without_row_numbers
from shardline.usercode.returned import to_arrow


def is_frame(data: Any) -> bool:
    return hasattr(data, "__arrow_c_stream__") or _is(data, "datasets", "Dataset")


def tables_of(frame: Any, source: Source) -> Iterator[pa.Table]:
    """At least one table, with the source's `columns` and `types`."""
    name = f"the {type(frame).__name__}"
    if _is(frame, "datasets", "Dataset"):
        tables = _from_datasets(frame)
    elif _is(frame, "pandas", "DataFrame"):
        tables = _slices(_from_pandas(frame, source))
    elif _is(frame, "pandas", "Series") or isinstance(frame, pa.ChunkedArray):
        raise DataError(f"{name} is one column. Give a DataFrame or a table.")
    else:
        tables = _slices(_from_arrow(pa.table(frame), source))
    for table in as_declared(name, tables, source):
        if not table.num_columns:
            raise DataError(f"{name} has no columns.")
        yield table


def class_names(frame: Any) -> dict[str, list[str]]:
    """The names of each `ClassLabel` column, whose values are places in that list."""
    features = frame.features if _is(frame, "datasets", "Dataset") else {}
    labels = {column: getattr(kind, "feature", kind) for column, kind in features.items()}
    return {
        c: list(kind.names) for c, kind in labels.items() if _is(kind, "datasets", "ClassLabel")
    }


def _is(value: Any, library: str, name: str) -> bool:
    """`isinstance`, without importing the library. If nothing imported it, it made no value."""
    return isinstance(value, getattr(sys.modules.get(library), name, ()))


def _slices(table: pa.Table) -> Iterator[pa.Table]:
    rows = max(1, BATCH_BYTES * len(table) // max(table.get_total_buffer_size(), 1))
    return (table.slice(start, rows) for start in range(0, max(len(table), 1), rows))


def _from_arrow(table: pa.Table, source: Source) -> pa.Table:
    kept = {field.name for field in without_row_numbers(table.schema, source)}
    for field in table.schema:
        if source.selects(field.name):
            _refuse_ranges(field.name, field.type)
    return table.select([at for at, name in enumerate(table.schema.names) if name in kept])


def _from_datasets(rows: Any) -> Iterator[pa.Table]:
    shown = rows.format
    if shown["type"] == "custom":
        raise DataError(
            "the Dataset has a transform, which would not be applied. Remove it with "
            "`with_format(None)`, and pass the function to `map`."
        )
    if not shown["output_all_columns"]:
        rows = rows.select_columns([c for c in rows.column_names if c in shown["columns"]])
    return embedded_rows(rows) if len(rows) else iter([empty_table(rows.data.schema)])


def _from_pandas(frame: Any, source: Source) -> pa.Table:
    columns = [*_index_columns(frame), *frame.items()]
    names = [_column_name(name) for name, _ in columns]
    wanted = [(n, own) for n, (_, own) in zip(names, columns, strict=True) if source.selects(n)]
    if missing := set(source.columns or ()).difference(names):
        raise DataError(f"the DataFrame has no column {min(missing)!r}. It has {', '.join(names)}.")
    return pa.table([_column(*pair) for pair in wanted], names=[name for name, _ in wanted])


def _index_columns(frame: Any) -> Iterator[tuple[Any, Any]]:
    """The levels of the index, except row numbers and those that a column holds too."""
    index = frame.index
    for place, name in enumerate(index.names):
        level = index.get_level_values(place)
        if name is None and index.nlevels == 1 and (level.dtype.kind in "iu" or level.empty):
            continue
        if name is None:
            name = "index" if index.nlevels == 1 else f"level_{place}"
        if name not in frame.columns:
            yield name, level.to_series()
        elif not level.to_series(index=index).equals(frame[name]):
            raise DataError(
                f"the DataFrame's index and one of its columns are both named {name!r}. "
                "Rename one, or drop the index with `reset_index(drop=True)`."
            )


def _column_name(name: Any) -> str:
    if not isinstance(name, str | Integral):
        raise DataError(f"the DataFrame has a column named {name!r}. Name its columns with text.")
    return str(name)


def _column(name: str, series: Any) -> pa.Array | pa.ChunkedArray:
    """Whatever pandas counts as missing becomes null."""
    if hasattr(series, "sparse"):
        series = series.sparse.to_dense()
    values = getattr(series.dtype, "categories", series)
    if values.dtype != object:
        _refuse_ranges(name, values.dtype)
        return to_arrow(name, series, None)
    cells = zip(series.tolist(), series.isna().tolist(), strict=True)
    return to_arrow(name, [None if is_missing else cell for cell, is_missing in cells], None)


def _refuse_ranges(name: str, kind: Any) -> None:
    """Arrow stores a month as a count since 1970, and an interval without its closed side."""
    if any(mark in str(kind) for mark in ("period[", "interval[", "<pandas.")):
        raise DataError(
            f"column {name!r} holds pandas' periods or intervals, which would become bare "
            "numbers. Convert it with `astype(str)`."
        )
