"""A group's SQL: as one query, or as one for each shard and another that merges their results."""

import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass

import pyarrow as pa

from shardline.errors import ConfigError, DataError
from shardline.formats import sql
from shardline.formats.casting import recast

_MERGES = {
    **dict.fromkeys(("sum", "count", "count_star", "count_if"), "sum"),
    **{name: name for name in ("min", "max", "bool_and", "bool_or")},
}
_AVERAGE = re.compile(r"\s*(avg|mean)(?=\s*\()", re.IGNORECASE)


@dataclass(frozen=True)
class Query:
    """Groups rows with this `schema` by the keys `by`, and computes the `aggregates`."""

    by: tuple[str, ...]
    aggregates: Mapping[str, str]
    schema: pa.Schema

    def on(self, tables: Iterable[pa.Table]) -> pa.Table:
        """One thread takes the rows in their order, so that even a sum of floats is repeatable."""
        keys = ", ".join(f"{sql.ROWS}.{sql.quoted(name)}" for name in self.by)
        selected = [*map(self._key, self.by), *(f"({text}\n)" for text in self.aggregates.values())]
        query = f"SELECT {', '.join(selected)} FROM {sql.ROWS} GROUP BY {keys} ORDER BY {keys}"
        result = sql.run(query, self.schema, tables, "group")
        columns = dict(zip([*self.by, *self.aggregates], result.columns, strict=True))
        return pa.table(columns | {name: self._as_key(name, columns[name]) for name in self.by})

    def result(self, tables: Iterable[pa.Table]) -> pa.Table:
        """Like `on`, but with sums of integers as int64. DuckDB gives them in 128 bits."""
        table = self.on(tables)
        for place, field in enumerate(table.schema):
            if field.name in self.aggregates and field.type == pa.decimal128(38, 0):
                table = table.set_column(place, field.name, _as_integers(field.name, table[place]))
        return table

    def in_two(self) -> tuple["Query", "Query"] | None:
        """A query for each shard and one for their results, if every aggregate can be merged."""
        partials: dict[str, str] = {}
        merges = {}

        def merged(function: str, text: str) -> str:
            partials[name := f"<{len(partials)}>"] = text
            return f"{function}({sql.quoted(name)})"

        for name, text in self.aggregates.items():
            function = sql.parse(text).function
            if function in _MERGES:
                merges[name] = merged(_MERGES[function], text)
            elif function in ("avg", "mean") and (start := _AVERAGE.match(text)):
                total, count = (merged("sum", f + text[start.end() :]) for f in ("sum", "count"))
                merges[name] = f"{total}::double / nullif({count}, 0)::double"
            else:
                return None
        first = Query(self.by, partials, self.schema)
        try:
            second = Query(self.by, merges, first.on([]).schema)
            return (first, second) if second.result([]).schema == self.result([]).schema else None
        except ConfigError:  # an average of times, for one
            return None

    def _key(self, name: str) -> str:
        """DuckDB would give a UUID back as text."""
        return sql.quoted(name) + ("::blob" if self.schema.field(name).type == pa.uuid() else "")

    def _as_key(self, name: str, column: pa.ChunkedArray) -> pa.ChunkedArray | pa.Array:
        kind = self.schema.field(name).type
        try:
            return pa.nulls(len(column)) if pa.types.is_null(kind) else recast(column, kind)
        except (pa.ArrowInvalid, pa.ArrowNotImplementedError):
            raise DataError(
                f"the key {name!r} is {kind}, which SQL cannot give back. Make it a number or a "
                "text in an earlier stage."
            ) from None


def _as_integers(name: str, sums: pa.ChunkedArray) -> pa.ChunkedArray:
    try:
        return sums.cast(pa.int64())
    except pa.ArrowInvalid:
        raise DataError(
            f"the aggregate {name!r} is too large for int64. Cast it, as in sum(x)::double."
        ) from None
