"""Columns of parsed JSON values: the type that holds them, and their conversion.

Both raise ValueError with the cause. The reader finds the line.
"""

import json
from itertools import accumulate, chain
from types import NoneType
from typing import Any

import pyarrow as pa

from shardline.formats.casting import recast
from shardline.formats.schema import is_list
from shardline.sources.readers.casts import cast_exactly, keeps_text
from shardline.sources.readers.json.parsing import MAX_DEPTH, TOO_DEEP

MAX_KEYS = 5_000

_SCALARS = {
    bool: pa.bool_(),
    int: pa.int64(),
    float: pa.float64(),
    str: pa.string(),
    bytes: pa.binary(),
}


def widen(known: pa.DataType, values: list[Any], depth: int = 0) -> pa.DataType:
    """The narrowest type that holds `known` and all of `values`."""
    if depth > MAX_DEPTH:
        raise ValueError(TOO_DEEP)
    values = [value for value in values if value is not None]
    kinds = set(map(type, values))
    if not kinds:
        return known
    if kinds == {list} and (known == pa.null() or is_list(known)):
        inner = known.value_type if is_list(known) else known
        return pa.list_(widen(inner, list(chain.from_iterable(values)), depth + 1))
    if kinds == {dict} and (known == pa.null() or pa.types.is_struct(known)):
        fields = {} if known == pa.null() else {field.name: field.type for field in known}
        for key, members in _by_key(values).items():
            fields[key] = widen(fields.get(key, pa.null()), members, depth + 1)
            if len(fields) > MAX_KEYS:
                raise ValueError(f"its objects have more keys than the limit of {MAX_KEYS:,}.")
        return pa.struct(fields)
    types = {_SCALARS.get(kind) for kind in kinds} | ({known} - {pa.null()})
    if types == {pa.int64(), pa.float64()}:
        return pa.float64()
    if len(types) > 1 or None in types:
        first = known if known != pa.null() else _SCALARS.get(type(values[0]), "nested")
        raise ValueError(f"it is of another type than the {first} values before it.")
    if types == {pa.int64()} and not -(2**63) <= min(values) <= max(values) < 2**63:
        raise ValueError("it holds an integer beyond int64.")
    return types.pop()


def _by_key(objects: list[dict[str, Any]]) -> dict[str, list[Any]]:
    columns: dict[str, list[Any]] = {}
    for members in objects:
        for key, value in members.items():
            columns.setdefault(key, []).append(value)
    return columns


def convert(values: list[Any], kind: pa.DataType) -> pa.Array:
    """`values` as `kind`. In a text column, a value that is not a string becomes its JSON."""
    kinds = set(map(type, values)) - {NoneType}
    if not kinds:
        return pa.nulls(len(values), kind)
    if keeps_text(kind) and bytes not in kinds:
        return pa.array(values if kinds == {str} else list(map(_as_text, values)), kind)
    if kinds == {list} and is_list(kind):
        offsets = pa.array(accumulate((len(value or ()) for value in values), initial=0))
        items = convert([item for value in values for item in value or ()], kind.value_type)
        return recast(pa.LargeListArray.from_arrays(offsets, items, mask=_nulls(values)), kind)
    if kinds == {dict} and pa.types.is_struct(kind):
        members = [
            convert([(v or {}).get(field.name) for v in values], field.type) for field in kind
        ]
        if not members:
            return pa.array(values, kind)
        return pa.StructArray.from_arrays(members, fields=list(kind), mask=_nulls(values))
    if kinds == {int} and pa.types.is_integer(kind):
        return _array(values, kind)
    if kinds <= {int, float} and pa.types.is_floating(kind):
        return cast_exactly(pa.array(values if kinds == {float} else _floats(values)), kind)
    if kinds & {list, dict}:
        raise ValueError("it has another shape.")
    if len(kinds) > 1:  # Such as 1 and "2" under a declared type: their text is parsed.
        return cast_exactly(convert(values, pa.string()), kind)
    return cast_exactly(_array(values, _SCALARS[kinds.pop()]), kind)


def _array(values: list[Any], kind: pa.DataType) -> pa.Array:
    try:
        return pa.array(values, kind)
    except OverflowError:
        raise ValueError("it holds an integer out of range.") from None


def _floats(values: list[Any]) -> list[float | None]:
    for value in values:
        if type(value) is int and (value.bit_length() > 1023 or float(value) != value):
            raise ValueError("it holds an integer that a float would round.")
    return [None if value is None else float(value) for value in values]


def _nulls(values: list[Any]) -> pa.Array:
    return pa.array([value is None for value in values], pa.bool_())


def _as_text(value: Any) -> str | None:
    if value is None or isinstance(value, str):
        return value
    return json.dumps(value, ensure_ascii=False)
