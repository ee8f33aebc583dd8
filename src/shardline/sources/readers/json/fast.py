"""Arrow's JSON parser, used only where it gives what Python's would.

It never infers a type, since it would take dates for timestamps and long integers for floats. It
is asked whether lines fit a schema, and at any doubt they go to the exact parser.
"""

import re
from collections.abc import Iterator

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.json

from shardline.formats.schema import CAST_ERRORS

_PLAIN = (pa.null(), pa.bool_(), pa.int64(), pa.float64(), pa.string())
_ODD_LINE = re.compile(r"\n[^{]")
_BLANK_LINES = re.compile(r"\n[ \t\r\n]*\n")


def parse_lines(text: str, schema: pa.Schema, *, other_keys: bool) -> pa.Table | None:
    """The lines as a table, or None unless they surely fit. `other_keys` are passed over."""
    text = text.strip(" \t\r\n")
    if not text.startswith("{"):
        return None
    if _ODD_LINE.search(text) and _ODD_LINE.search(text := _BLANK_LINES.sub("\n", text)):
        return None
    lines = text.count("\n") + 1
    if lines * len(schema) > len(text):  # So sparse that the nulls would dwarf the text.
        return None
    data = text.encode()
    try:
        table = pyarrow.json.read_json(
            pa.BufferReader(data),
            pyarrow.json.ReadOptions(use_threads=False, block_size=len(data) + 1),
            pyarrow.json.ParseOptions(
                explicit_schema=pa.schema({field.name: _plain(field.type) for field in schema}),
                unexpected_field_behavior="ignore" if other_keys else "error",
            ),
        )
        table.validate(full=True)
    except CAST_ERRORS:
        return None
    exact = all(_is_exact(chunk) for column in table.columns for chunk in column.chunks)
    return table if exact and len(table) == lines else None


def has_objects(kind: pa.DataType) -> bool:
    return has_objects(kind.value_type) if pa.types.is_list(kind) else pa.types.is_struct(kind)


def _plain(kind: pa.DataType) -> pa.DataType:
    """The type that JSON spells `kind` in."""
    if pa.types.is_list(kind):
        return pa.list_(_plain(kind.value_type))
    if pa.types.is_struct(kind):
        return pa.struct({field.name: _plain(field.type) for field in kind})
    if pa.types.is_integer(kind):
        return pa.int64()
    if pa.types.is_floating(kind):
        return pa.float64()
    return kind if kind in _PLAIN else pa.string()


def _is_exact(values: pa.Array) -> bool:
    """Whether no float among `values` can be a rounded integer."""
    floats = (leaf for leaf in _leaves(values) if leaf.type == pa.float64())
    return not any(pc.greater_equal(pc.abs(leaf), 2.0**53).true_count for leaf in floats)


def _leaves(values: pa.Array) -> Iterator[pa.Array]:
    if pa.types.is_list(values.type):
        yield from _leaves(values.values)
    elif pa.types.is_struct(values.type):
        for member in values.flatten():
            yield from _leaves(member)
    else:
        yield values
