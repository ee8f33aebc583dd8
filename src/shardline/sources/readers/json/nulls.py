"""`null_values` in JSON, where they stand for a column's whole value."""

import re
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

_NUMBER = re.compile(r"-?(0|[1-9]\d*)(\.\d+)?")


def numbers_among(nulls: tuple[str, ...]) -> set[float]:
    return {float(text) if "." in text else int(text) for text in nulls if _NUMBER.fullmatch(text)}


def with_nulls(values: list[Any], nulls: tuple[str, ...]) -> list[Any]:
    """Parsed `values`, with None for each string or number that is listed."""
    if not nulls:
        return values
    listed = {*nulls, *numbers_among(nulls)}
    return [None if type(v) in (str, int, float) and v in listed else v for v in values]


def with_null_strings(values: pa.Array, nulls: tuple[str, ...]) -> pa.Array:
    """`with_nulls` for values that Arrow parsed. No number may be among `nulls`."""
    if not nulls or values.type != pa.string():
        return values
    return pc.if_else(pc.is_in(values, pa.array(nulls)), None, values)
