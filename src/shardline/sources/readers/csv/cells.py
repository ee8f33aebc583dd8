"""Columns of text cells: which kinds of value they spell, and their conversion."""

import re
import sys
from dataclasses import dataclass
from typing import Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from shardline.config.source import Source
from shardline.sources.readers.casts import cast_exactly, keeps_text
from shardline.sources.typing.cell_kinds import Kind, integer_kind
from shardline.sources.typing.notation import NONFINITE, Notation

# A leading zero or plus marks a code, such as 00501 or +4420, and not a quantity.
_INTEGER = r"-?(0|[1-9]\d*)"
_FLOAT = r"-?((0|[1-9]\d{0,14})(\.\d*)?|\.\d+)([eE][-+]?\d{1,3})?"
_ZERO = r"-?[0.]+([eE].*)?"
_MAX_ZEROS = 8
_LONGEST_NAME = 9


@dataclass(frozen=True)
class Spelling:
    """How one column writes its numbers and its nulls. The defaults cost no pass."""

    notation: Notation
    nulls: tuple[str, ...]

    @classmethod
    def of(cls, source: Source, column: str) -> Self:
        nulls, notation = source.null_values_of(column), Notation.of(source)
        numbers = [  # A column of floats writes -9999 as -9999.0, or as -9,999.00.
            f"{integer}{source.decimal}{'0' * zeros}" if zeros else integer
            for text in nulls
            if re.fullmatch(_INTEGER, text)
            for integer in notation.spellings(int(text))
            for zeros in range(_MAX_ZEROS + 1)
        ]
        return cls(notation, (*nulls, *numbers))

    def with_nulls(self, cells: pa.Array) -> pa.Array:
        if not self.nulls:
            return cells
        is_null = pc.is_in(pc.utf8_trim_whitespace(cells), pa.array(self.nulls))
        return pc.if_else(is_null, None, cells)

    def plain(self, values: pa.Array) -> pa.Array:
        """Trimmed `values`, with numbers as Arrow writes them. No other cell becomes a number."""
        if self.notation.thousands:
            joined = pc.replace_substring_regex(values, self.notation.mark, "")
            values = pc.if_else(matches(values, self.notation.grouped), joined, values)
        if self.notation.decimal != ".":  # A point that is left must not pass for a decimal one.
            values = pc.replace_substring(values, ".", "?")
            values = pc.replace_substring(values, self.notation.decimal, ".")
        return values


def kinds_of(values: pa.Array) -> set[Kind]:
    """The kinds among trimmed `values`. A null has none."""
    values = values.drop_null()
    if long_words(values).any():
        return {Kind.TEXT}
    kinds: set[Kind] = set()
    integers, values = partition(values, _INTEGER)
    if len(integers):
        kinds.add(_integer_kind(integers))
    floats, values = partition(values, _FLOAT)
    if len(floats):
        kinds.add(_float_kind(floats))
    nonfinite, values = partition(values, NONFINITE)
    if len(nonfinite):
        kinds.add(Kind.NONFINITE)
    return {Kind.TEXT} if len(values) or Kind.TEXT in kinds else kinds


def convert(cells: pa.Array, kind: pa.DataType, spelling: Spelling) -> pa.Array:
    """`cells` as `kind`. A blank cell stays as it is in a text column, and is null elsewhere."""
    cells = spelling.with_nulls(cells)
    if pa.types.is_integer(kind) or pa.types.is_floating(kind):
        return cast_exactly(spelling.plain(trimmed(cells)), kind)
    return cast_exactly(cells if keeps_text(kind) else trimmed(cells), kind)


def layout(cells: pa.Array) -> tuple[np.ndarray, np.ndarray]:
    """The offsets at which the cells start and end, and the bytes of all cells."""
    _, offsets, data = cells.buffers()
    ends = np.frombuffer(offsets, np.int32, len(cells) + 1, 4 * cells.offset)
    return ends - ends[0], np.frombuffer(data or b"", np.uint8)[ends[0] : ends[-1]]


def long_words(values: pa.Array) -> np.ndarray:
    """Marks the cells that start with a letter and are too long to be `infinity` or `n/a`."""
    if not len(values):
        return np.zeros(0, bool)
    ends, codes = layout(values)
    found = np.diff(ends) > _LONGEST_NAME
    lowered = codes[ends[:-1][found]] | 0x20
    found[found] = (lowered >= ord("a")) & (lowered <= ord("z"))
    return found


def is_blank(cells: pa.Array) -> pa.Array:
    return pc.or_(pc.equal(cells, ""), pc.utf8_is_space(cells))


def trimmed(cells: pa.Array) -> pa.Array:
    """`cells` without the spaces around them, and null where they are blank."""
    values = pc.utf8_trim_whitespace(cells)
    return pc.if_else(pc.equal(values, ""), None, values)


def matches(values: pa.Array, pattern: str) -> pa.Array:
    return pc.match_substring_regex(values, f"^(?:{pattern})$")


def partition(values: pa.Array, pattern: str) -> tuple[pa.Array, pa.Array]:
    if not len(values):
        return values, values
    found = matches(values, pattern)
    return values.filter(found), values.filter(pc.invert(found))


def _integer_kind(integers: pa.Array) -> Kind:
    try:
        return integer_kind(*pc.min_max(integers.cast(pa.int64())).as_py().values())
    except pa.ArrowInvalid:
        return Kind.TEXT


def _float_kind(floats: pa.Array) -> Kind:
    """Text if a value overflows or vanishes as a float, as the code 12e999 would."""
    sizes = pc.abs(floats.cast(pa.float64()))
    _, vanished = partition(floats.filter(pc.equal(sizes, 0.0)), _ZERO)
    return Kind.TEXT if len(vanished) or pc.max(sizes).as_py() > sys.float_info.max else Kind.FLOAT
