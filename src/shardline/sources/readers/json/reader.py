"""JSON Lines and JSON arrays of objects. The content decides which it is."""

from collections.abc import Callable, Iterator
from functools import partial
from itertools import chain, islice
from pathlib import Path
from typing import Any, TypeVar

import pyarrow as pa

from shardline.config.source import Source
from shardline.sources.pieces import Piece, Span
from shardline.sources.readers.casts import CAST_ERRORS, cast_exactly, first_failure
from shardline.sources.readers.json.fast import has_objects, parse_lines
from shardline.sources.readers.json.nulls import numbers_among, with_null_strings, with_nulls
from shardline.sources.readers.json.rows import Row, blocks, has_object_per_line
from shardline.sources.readers.json.values import MAX_KEYS, convert, widen
from shardline.sources.readers.line_ends import line_ends
from shardline.sources.readers.spans import text_spans
from shardline.sources.readers.text import Window, excerpt, open_text
from shardline.sources.typing.surveys import Survey

T = TypeVar("T")
_Types = dict[str, pa.DataType]


def survey(root: Path, piece: Piece, source: Source) -> Survey:
    types: _Types = {}
    with open_text(root, piece, source.encoding) as window:
        found = blocks(window, piece)
        for text, batches in islice(found, piece.blocks_to_survey):
            if types and _fits(text, types, source):
                continue
            # The first rows mostly show what the rest is like.
            types = _learn(window, next(batches, []), types, source)
            if not _fits(text, types, source):
                for rows in batches:
                    types = _learn(window, rows, types, source)
    return Survey(pa.schema(types), sparse=True)


def scan(root: Path, piece: Piece, source: Source) -> Iterator[Span]:
    with open_text(root, piece, source.encoding) as window:
        if has_object_per_line(window):
            yield from text_spans(root, piece, window, line_ends, ",")


def read(root: Path, piece: Piece, source: Source, schema: pa.Schema) -> Iterator[pa.Table]:
    with open_text(root, piece, source.encoding) as window:
        for text, batches in blocks(window, piece):
            if (table := _read_fast(text, schema, source)) is not None:
                yield table
                continue
            for rows in batches:
                columns = [_converted(window, rows, field, source) for field in schema]
                yield pa.table(columns, schema=schema)


def _fits(text: str, types: _Types, source: Source) -> bool:
    # Once all selected columns are known, and none could gain a member, no other key matters.
    closed = types.keys() == set(source.columns or ()) and not any(map(has_objects, types.values()))
    return bool(types) and parse_lines(text, pa.schema(types), other_keys=closed) is not None


def _read_fast(text: str, schema: pa.Schema, source: Source) -> pa.Table | None:
    nulls = {name: source.null_values_of(name) for name in schema.names}
    if any(map(numbers_among, nulls.values())):
        return None
    table = parse_lines(text, schema, other_keys=True)
    if table is None:
        return None
    parsed = [with_null_strings(table[name].combine_chunks(), nulls[name]) for name in nulls]
    try:
        columns = list(map(cast_exactly, parsed, schema.types))
    except CAST_ERRORS:
        return None
    return pa.table(columns, schema=schema)


def _learn(window: Window, rows: list[Row], known: _Types, source: Source) -> _Types:
    declared, types = source.declared_types(), dict(known)
    keys = dict.fromkeys(chain.from_iterable(row.values for row in rows))
    names = list(filter(source.selects, keys))
    if len(types.keys() | names) > MAX_KEYS:
        raise window.error(
            rows[-1].line,
            f"the rows up to here have more distinct keys than the limit of {MAX_KEYS:,}. "
            "Select some with `source.columns`.",
        )
    for name in names:
        if name in declared:
            types[name] = declared[name]
        else:
            widened = partial(widen, types.get(name, pa.null()))
            types[name] = _on_column(window, rows, name, source, "cannot be typed", widened)
    return types


def _converted(window: Window, rows: list[Row], field: pa.Field, source: Source) -> pa.Array:
    failure = f"cannot be read as {field.type}"
    return _on_column(window, rows, field.name, source, failure, partial(convert, kind=field.type))


def _on_column(
    window: Window,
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
        raise window.error(
            rows[index].line, f"{excerpt(values[index])} in column {name!r} {failure}: {cause}"
        ) from None
