"""The kinds of value that a text cell can spell, and the type that holds a mix of them."""

from collections.abc import Set
from enum import StrEnum

import pyarrow as pa


class Kind(StrEnum):
    INTEGER = "integer"
    LONG = "long"  # An integer that int64 holds and float64 would round.
    FLOAT = "float"
    NONFINITE = "nonfinite"  # NaN or inf: a number among numbers, and a word on its own.
    TEXT = "text"


def integer_kind(low: int, high: int) -> Kind:
    """The kind of a column of integers that run from `low` to `high`."""
    if not -(2**63) <= low <= high < 2**63:
        return Kind.TEXT
    return Kind.LONG if max(-low, high) > 2**53 else Kind.INTEGER


def lossless_type(kinds: Set[str]) -> pa.DataType:
    """The type under which no cell of these kinds changes its meaning."""
    if not kinds:
        return pa.null()
    if kinds <= {Kind.INTEGER, Kind.LONG}:
        return pa.int64()
    if kinds <= {Kind.INTEGER, Kind.FLOAT, Kind.NONFINITE} and kinds != {Kind.NONFINITE}:
        return pa.float64()
    return pa.string()
