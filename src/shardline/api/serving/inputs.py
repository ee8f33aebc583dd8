"""A caller's rows, as the columns that the first served stage got in training."""

from collections.abc import Collection, Mapping, Sequence
from typing import Any

import numpy as np
import pyarrow as pa

from shardline.api.serving.maps import Values, values_of
from shardline.errors import DataError
from shardline.formats.schema import conform, is_text, unify
from shardline.formats.shapes import is_array
from shardline.usercode.returned import to_arrow


def read_rows(rows: Any, types: Mapping[str, pa.DataType], required: Collection[str]) -> Values:
    """The columns that `types` names. Any others are left out."""
    given = _columns(rows, types, required)
    values = {name: _column(name, given[name], types[name]) for name in types if name in given}
    if not values or not all(name in values for name in required):
        missing = [name for name in required or types if name not in values]
        raise DataError(
            f"The rows lack {', '.join(f'{name!r} ({types[name]})' for name in missing)}. "
            f"They have: {', '.join(map(repr, given)) or 'no columns'}."
        )
    if len(set(map(len, values.values()))) > 1:
        lengths = ", ".join(f"{name!r} has {len(column)}" for name, column in values.items())
        raise DataError(f"The columns differ in length: {lengths}. Give a value for each row.")
    return values


def _columns(rows: Any, types: Collection[str], required: Collection[str]) -> Mapping[str, Any]:
    if isinstance(rows, Mapping):
        return rows
    if hasattr(rows, "iloc"):  # pandas
        return dict(rows.items())
    if hasattr(rows, "__arrow_c_stream__") and not isinstance(rows, pa.ChunkedArray):
        return values_of(pa.table(rows))
    if isinstance(rows, list | tuple) and all(isinstance(row, Mapping) for row in rows):
        for number, row in enumerate(rows):
            if missing := [name for name in required if name not in row]:
                raise DataError(
                    f"Row {number} lacks {missing[0]!r}. If it has no value, give None."
                )
        names = dict.fromkeys(name for row in rows for name in row) if rows else types
        return {name: [row.get(name) for row in rows] for name in names}
    example = ", ".join(f"{name!r}: [...]" for name in required or types)
    raise DataError(
        f"The rows are a {type(rows).__name__}. Give a dict of columns, as in {{{example}}}, "
        "a list of dicts, a DataFrame or an Arrow table."
    )


def _column(name: str, values: Any, kind: pa.DataType) -> pa.ChunkedArray:
    is_column = np.ndim(values) if hasattr(values, "__array__") else isinstance(values, Sequence)
    if not is_column or isinstance(values, str | bytes):
        raise DataError(
            f"The column {name!r} is one {type(values).__name__}. Give a list with a value for "
            f"each row, as in {{{name!r}: [value]}}."
        )
    if not len(values):
        return pa.chunked_array([], kind)
    if hasattr(values, "iloc") and values.dtype == object:  # where pandas has NaN for a null
        values = values.where(values.notna(), None).tolist()
    if is_array(kind) and isinstance(values, list | tuple):
        values = [_as_array(name, row) for row in values]
    array = to_arrow(name, values, kind)
    column = array if isinstance(array, pa.ChunkedArray) else pa.chunked_array([array])
    if column.type == kind or pa.types.is_null(kind):
        return column
    _check_fields(name, column.type, kind)
    table, schema = pa.table({name: column}), pa.schema({name: kind})
    try:
        # A date may come as text, as it does in JSON. No other text may: "7" is not a number.
        if not (pa.types.is_temporal(kind) and is_text(column.type)):
            wide = unify([schema, table.schema]).field(0).type
            if isinstance(kind, pa.FixedShapeTensorType) and not isinstance(wide, type(kind)):
                raise DataError("another shape")
        return conform(table, schema)[name]
    except DataError:
        raise DataError(
            f"The column {name!r} holds {column.type}, and in training it held {kind}. Give "
            "values that fit that type."
        ) from None


def _check_fields(path: str, given: pa.DataType, kind: pa.DataType) -> None:
    """Refuses a field that training did not have. Arrow would drop a misspelt one in silence."""
    if pa.types.is_struct(given) and pa.types.is_struct(kind):
        for field in given:
            if field.name not in kind.names:
                raise DataError(
                    f"The column {path!r} has the field {field.name!r}, which it did not have in "
                    f"training. Its fields are {', '.join(map(repr, kind.names))}. Correct the "
                    "name, or leave the field out."
                )
            _check_fields(f"{path}.{field.name}", field.type, kind.field(field.name).type)
    elif given.num_fields == kind.num_fields == 1:  # lists and maps
        _check_fields(path, given.field(0).type, kind.field(0).type)


def _as_array(name: str, row: Any) -> Any:
    """Makes an array of nested lists, which is how JSON holds one."""
    try:
        return np.array(row) if isinstance(row, list | tuple) else row
    except ValueError:
        raise DataError(f"A row of {name!r} has lists of several lengths. Give an array.") from None
