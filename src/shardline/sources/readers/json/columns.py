"""Parsed rows as typed columns. A value that does not fit is reported with its place."""

from collections.abc import Callable
from functools import partial
from itertools import chain
from typing import Any, TypeVar

import pyarrow as pa

from shardline.config.source import Source
from shardline.errors import DataError
from shardline.formats.schema import CAST_ERRORS
from shardline.sources.readers.casts import first_failure
from shardline.sources.readers.json.nulls import with_nulls
from shardline.sources.readers.json.rows import Row
from shardline.sources.readers.json.values import MAX_KEYS, convert, widen
from shardline.sources.readers.text import excerpt

T = TypeVar("T")
Types = dict[str, pa.DataType]
Blame = Callable[[int, str], DataError]
"""Makes the error for a problem on a row's `line`."""


def learn(blame: Blame, rows: list[Row], known: Types, source: Source) -> Types:
    """The `known` types, widened to hold `rows` too."""
    declared, types = source.declared_types(), dict(known)
    keys = dict.fromkeys(chain.from_iterable(row.values for row in rows))
    names = list(filter(source.selects, keys))
    if len(types.keys() | names) > MAX_KEYS:
        raise blame(
            rows[-1].line,
            f"the rows up to here have more distinct keys than the limit of {MAX_KEYS:,}. "
            "Select some with `source.columns`.",
        )
    for name in names:
        if name in declared:
            types[name] = declared[name]
        else:
            widened = partial(widen, types.get(name, pa.null()))
            types[name] = _on_column(blame, rows, name, source, "cannot be typed", widened)
    return types


def tabulate(blame: Blame, rows: list[Row], schema: pa.Schema, source: Source) -> pa.Table:
    return pa.table([_converted(blame, rows, field, source) for field in schema], schema=schema)


def _converted(blame: Blame, rows: list[Row], field: pa.Field, source: Source) -> pa.Array:
    failure = f"cannot be read as {field.type}"
    return _on_column(blame, rows, field.name, source, failure, partial(convert, kind=field.type))


def _on_column(
    blame: Blame,
    rows: list[Row],
    name: str,
    source: Source,
    failure: str,
    apply: Callable[[list[Any]], T],
) -> T:
    """`apply` to a column's values. If it fails, the error names the first row at fault."""
    values = with_nulls([row.values.get(name) for row in rows], source.null_values_of(name))
    try:
        return apply(values)
    except (ValueError, *CAST_ERRORS) as error:
        index = first_failure(len(values), lambda count: apply(values[:count]))
        if isinstance(error, UnicodeError):
            cause = "it holds half of a surrogate pair, as when an emoji is cut. Mend the value."
        else:
            cause = (
                f"{str(error).rstrip('.')}. Declare a type under `source.types` (string holds any "
                "value, as its JSON), or leave the column out with `source.columns`. If a word "
                "such as n/a stands for no value, list it under `source.null_values`."
            )
        raise blame(
            rows[index].line, f"{excerpt(values[index])} in column {name!r} {failure}: {cause}"
        ) from None
