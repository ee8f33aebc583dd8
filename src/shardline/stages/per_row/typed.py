"""What a function returned, with each row in the type that it would have alone.

A column's type depends on which rows are in it: 1 is a float beside 0.5. A row's own type does
not, so a shard's types can follow from its rows, whatever batches those were once run in.
"""

from collections.abc import Collection, Hashable, Iterator, Mapping, Sequence
from datetime import date, datetime, timedelta
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from shardline.config import BatchFormat
from shardline.errors import StageError
from shardline.tables.reading import RowNumbers
from shardline.usercode.batches import Batch, as_batch, is_same, reader
from shardline.usercode.results import Function, columns_of, rows_of, typed_columns
from shardline.usercode.returned import family

_PLAIN = {type(None), bool, float, str, bytes, date, timedelta}


class Piece(NamedTuple):
    """A column at some rows that have one type. With no `values`, they are the input's."""

    name: str
    rows: RowNumbers
    values: pa.ChunkedArray | None


class Typed(NamedTuple):
    """Results for some rows. `orders` has the rows that have each list of columns."""

    orders: Mapping[tuple[str, ...], RowNumbers]
    pieces: list[Piece]

    @classmethod
    def of(cls, table: pa.Table) -> "Typed":
        names, rows = tuple(table.schema.names), np.arange(len(table))
        return cls({names: rows}, [Piece(name, rows, table[name]) for name in names])


def type_batch(
    function: Function, table: pa.Table, batch_format: BatchFormat, remove: Collection[str]
) -> Typed:
    """`map_batch`, row by row."""
    batch = as_batch(table, batch_format)
    result = function(batch)
    before = columns_of(batch)
    kept = {name: values for name, values in before.items() if name not in remove}
    columns = kept if result is batch or result is None else {**kept, **columns_of(result)}
    rows, pieces = np.arange(len(table)), list[Piece]()
    for name, values in columns.items():
        source = batch.source_of(values) if isinstance(batch, Batch) else None
        unread = batch.unread(values) if source else values
        is_input = source == name if isinstance(batch, Batch) else values is before.get(name)
        if is_input and isinstance(unread, pa.ChunkedArray):
            pieces.append(Piece(name, rows, None))
        elif _holds_objects(values):
            _require_rows(len(values), len(table))
            was = table.select([source]).rename_columns([name]) if source else table
            by_row = dict(enumerate(values))
            pieces += _pieces(name, by_row, was, batch_format, may_be_input=is_input)
        else:
            column = typed_columns({name: unread}, table, batch_format)[name]
            _require_rows(len(column), len(table))
            pieces.append(Piece(name, rows, chunked(column)))
    return Typed({tuple(columns): rows}, pieces)


def type_rows(
    function: Function, table: pa.Table, batch_format: BatchFormat, remove: Collection[str]
) -> Typed:
    """`map_rows`, row by row."""
    batch = Batch.of(table, batch_format)
    unread = set(map(id, batch.as_they_are().values()))
    orders: dict[tuple[str, ...], list[int]] = {}
    columns: dict[str, dict[int, Any]] = {}
    for index in range(len(table)):
        row = batch.row(index)
        made = rows_of(function(row), row, remove, unread)
        _require_rows(len(made), 1)
        orders.setdefault(tuple(made[0]), []).append(index)
        for name, value in made[0].items():
            columns.setdefault(name, {})[index] = value
    pieces: list[Piece] = []
    for name, values in columns.items():
        if untouched := [row for row, value in values.items() if id(value) in unread]:
            pieces.append(Piece(name, np.array(untouched), None))
        if others := {row: value for row, value in values.items() if id(value) not in unread}:
            pieces += _pieces(name, others, table, batch_format, may_be_input=True)
    return Typed({names: np.array(rows) for names, rows in orders.items()}, pieces)


def chunked(column: pa.Array | pa.ChunkedArray) -> pa.ChunkedArray:
    return column if isinstance(column, pa.ChunkedArray) else pa.chunked_array([column])


def _pieces(
    name: str,
    values: Mapping[int, Any],
    inputs: pa.Table,
    batch_format: BatchFormat,
    *,
    may_be_input: bool,
) -> Iterator[Piece]:
    """Rows that surely have one type are converted together, and any other alone."""
    was = inputs.select([name] if name in inputs.schema.names else [])
    given = reader(batch_format)(was[name]) if may_be_input and was.num_columns else None

    def piece(rows: list[int]) -> Piece:
        column = typed_columns({name: [values[row] for row in rows]}, was, batch_format)[name]
        return Piece(name, np.array(rows), chunked(column))

    unchanged: list[int] = []
    alike: dict[Hashable, list[int]] = {}
    for row, value in values.items():
        is_unchanged = given is not None and is_same(value, given[row])
        (unchanged if is_unchanged else alike.setdefault(_sign(value), [])).append(row)
    if unchanged:
        yield Piece(name, np.array(unchanged), None)
    for rows in alike.values():
        together = piece(rows)
        if len(rows) > 1 and was.num_columns and _some_may_keep(was[name].type, together.values):
            yield from (piece([row]) for row in rows)
        else:
            yield together


def _some_may_keep(was: pa.DataType, values: Any) -> bool:
    """Whether some values may fit the input's type though not all do, as 1 and 300 with int8."""
    kind = values.type
    is_nested = getattr(was, "storage_type", was).num_fields
    return kind != was and (bool(is_nested) or family(was) == family(kind))


def _sign(value: Any) -> Hashable:
    """Values with equal signs have one type. Where that is hard to tell, a sign equals no other."""
    kind: Any = type(value)
    if kind in _PLAIN:
        return kind
    if kind is int:
        return kind, value >= 2**63
    if kind is datetime:
        return kind, repr(value.tzinfo)
    if (kind is np.ndarray or isinstance(value, np.generic)) and value.dtype.kind in "biufSU":
        return kind, value.dtype.char, value.shape if value.ndim > 1 else value.ndim
    if kind is dict:
        return kind, tuple((key, _sign(member)) for key, member in value.items())
    if kind in (list, tuple):
        kinds = frozenset(map(type, value))
        if kinds <= _PLAIN:
            return list, kinds
        signs = frozenset([_sign(max(value))] if kinds == {int} else map(_sign, value))
        if len(signs - {type(None)}) == 1:
            return list, signs
    return object()


def _holds_objects(values: Any) -> bool:
    if isinstance(values, np.ndarray) or hasattr(values, "iloc"):
        return values.ndim > 0 and getattr(values, "dtype", None) == np.dtype(object)
    return isinstance(values, Sequence) and not isinstance(values, str | bytes)


def _require_rows(made: int, given: int) -> None:
    if made != given:
        raise StageError(
            f"the function made {made} rows from {given}, and `per_row` promises one for each. "
            "Take `per_row` out, or drop rows with a `filter` stage."
        )
