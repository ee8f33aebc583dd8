"""Columns of text cells: which kinds of value they spell, and their conversion."""

import sys

import pyarrow as pa
import pyarrow.compute as pc

from shardline.sources.cell_kinds import Kind
from shardline.sources.readers.casts import cast_exactly, keeps_text

# A leading zero or plus marks a code, such as 00501 or +4420, and not a quantity.
_INTEGER = r"-?(0|[1-9]\d*)"
_FLOAT = r"-?((0|[1-9]\d{0,14})(\.\d*)?|\.\d+)([eE][-+]?\d{1,3})?"
_ZERO = r"-?[0.]+([eE].*)?"
_NONFINITE = r"(?i:nan|-?inf|-?infinity)"


def kinds_of(cells: pa.Array) -> set[Kind]:
    """The kinds among `cells`. A blank cell has none, and spaces around a number are ignored."""
    values = _trimmed(cells).drop_null()
    kinds: set[Kind] = set()
    integers, values = _partition(values, _INTEGER)
    if len(integers):
        kinds.add(_integer_kind(integers))
    floats, values = _partition(values, _FLOAT)
    if len(floats):
        kinds.add(_float_kind(floats))
    nonfinite, values = _partition(values, _NONFINITE)
    if len(nonfinite):
        kinds.add(Kind.NONFINITE)
    return {Kind.TEXT} if len(values) or Kind.TEXT in kinds else kinds


def convert(cells: pa.Array, kind: pa.DataType) -> pa.Array:
    """`cells` as `kind`. A blank cell stays as it is in a text column, and is null elsewhere."""
    return cast_exactly(cells if keeps_text(kind) else _trimmed(cells), kind)


def is_blank(cells: pa.Array) -> pa.Array:
    return pc.or_(pc.equal(cells, ""), pc.utf8_is_space(cells))


def _trimmed(cells: pa.Array) -> pa.Array:
    trimmed = pc.utf8_trim_whitespace(cells)
    return pc.if_else(pc.equal(trimmed, ""), None, trimmed)


def _partition(values: pa.Array, pattern: str) -> tuple[pa.Array, pa.Array]:
    if not len(values):
        return values, values
    matches = pc.match_substring_regex(values, f"^(?:{pattern})$")
    return values.filter(matches), values.filter(pc.invert(matches))


def _integer_kind(integers: pa.Array) -> Kind:
    try:
        low, high = pc.min_max(integers.cast(pa.int64())).as_py().values()
    except pa.ArrowInvalid:
        return Kind.TEXT
    return Kind.LONG if max(-low, high) > 2**53 else Kind.INTEGER


def _float_kind(floats: pa.Array) -> Kind:
    """Text if a value overflows or vanishes as a float, as the code 12e999 would."""
    sizes = pc.abs(floats.cast(pa.float64()))
    _, vanished = _partition(floats.filter(pc.equal(sizes, 0.0)), _ZERO)
    return Kind.TEXT if len(vanished) or pc.max(sizes).as_py() > sys.float_info.max else Kind.FLOAT
