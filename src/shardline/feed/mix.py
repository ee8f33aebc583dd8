"""The option `mix`: checked, and matched with the values that its column has."""

import math
from collections.abc import Iterable, Mapping
from contextlib import suppress
from dataclasses import replace
from fractions import Fraction
from numbers import Real
from typing import Any

import numpy as np
import pyarrow as pa

from shardline.errors import ConfigError, DataError
from shardline.feed.gather.columns import Column, require_known
from shardline.feed.gather.shards import Shards, load_columns
from shardline.feed.order.mixture import Mixture, Pieces, Value
from shardline.formats.schema import is_text

EQUAL = "equal"
_NAMED = 20  # values in a message


def mixture_of(shards: Shards, mix: Any) -> Mixture:
    """Reads the column that `mix` names. Raises ConfigError unless the weights fit its values."""
    if not isinstance(mix, Mapping) or set(mix) != {"by", "weights"}:
        raise ConfigError(
            f"mix={mix!r}: give a mapping of `by` and `weights`, such as "
            "{'by': 'origin', 'weights': {'web': 0.7, 'books': 0.3}}."
        )
    by, kind = mix["by"], kind_of_values(shards.schema, mix["by"])
    is_equal = isinstance(mix["weights"], str) and mix["weights"] == EQUAL
    weights = {} if is_equal else _weights(mix["weights"], kind)
    found, pieces = _divided(shards, by)
    if is_equal:
        weights = dict.fromkeys(found, Fraction(1))
    _require_same_values(by, weights, found)
    total = sum(weights.values())
    shares = {value: float(weights[value] / total) for value in sorted(found)}
    return Mixture(by, {value: share for value, share in shares.items() if share}, found, pieces)


def kind_of_values(schema: pa.Schema, by: str) -> type:
    """Raises ConfigError unless the rows can be divided by this column."""
    require_known("mix.by", [by], schema.names)
    stored = schema.field(by).type
    kind = stored.value_type if pa.types.is_dictionary(stored) else stored
    for fits, python in ((is_text, str), (pa.types.is_integer, int), (pa.types.is_boolean, bool)):
        if fits(kind):
            return python
    raise ConfigError(
        f"mix.by names {by!r}, which is {stored}. Name a column of text, integers or booleans."
    )


def _weights(given: Any, kind: type) -> dict[Value, Fraction]:
    if not isinstance(given, Mapping):
        raise ConfigError(
            f"mix.weights={given!r}: give a mapping from each value to its weight, or {EQUAL!r}."
        )
    weights: dict[Value, Fraction] = {}
    for key, weight in given.items():
        is_number = isinstance(weight, Real) and not isinstance(weight, bool)
        if not is_number or not 0 <= weight < math.inf:
            raise ConfigError(f"mix.weights gives {key!r} {weight!r}. Give a number of 0 or more.")
        if (value := _as_value(key, kind)) in weights:
            raise ConfigError(f"mix.weights names {value!r} twice. Give it one weight.")
        weights[value] = Fraction(str(weight))  # as written, so 0.7 to 0.3 is just 7 to 3
    if not any(weights.values()):
        raise ConfigError("mix.weights leaves no rows. Give some value a weight above 0.")
    return weights


def _as_value(key: Any, kind: type) -> Value:
    """JSON makes text of every key, and YAML makes a number of a key that looks like one."""
    text = str(key).lower() if isinstance(key, bool | np.bool_) else str(key)
    if kind is bool:
        return {"true": True, "false": False, "1": True, "0": False}.get(text.lower(), text)
    if kind is int:
        with suppress(ValueError):
            return int(text)
    return text


def _require_same_values(by: str, weights: Mapping[Value, Any], found: Mapping[Value, Any]) -> None:
    problems = []
    if absent := [value for value in weights if value not in found]:
        problems.append(
            f"mix.weights names {_some(absent)}, which no row has in column {by!r}. "
            f"Its values are: {_some(sorted(found)) or 'none'}."
        )
    if unweighted := sorted(found.keys() - weights.keys()):
        problems.append(
            f"mix.weights has no weight for {_some(unweighted)} of column {by!r}. "
            "Give every value one: 0 leaves its rows out."
        )
    if problems:
        raise ConfigError(" ".join(problems))


def _some(values: Iterable[Value]) -> str:
    names = list(map(repr, values))
    more = f" and {len(names) - _NAMED:,} more" if len(names) > _NAMED else ""
    return ", ".join(names[:_NAMED]) + more


def _divided(shards: Shards, by: str) -> tuple[dict[Value, int], Pieces]:
    """A number for each value, and where the rows of each are. One shard is mapped at a time."""
    shards = replace(shards, load=shards.load_by or shards.load)
    starts = np.cumsum([0, *shards.rows]).tolist()
    dtype = np.uint32 if starts[-1] < 2**32 else np.int64
    numbers: dict[Value, int] = {}
    pieces, listed, listed_rows = [], [np.empty(0, dtype)], 0
    for index in np.flatnonzero(shards.rows).tolist():
        encoded = _values(shards, index, by, starts[index]).dictionary_encode()
        own = [numbers.setdefault(value, len(numbers)) for value in encoded.dictionary.to_pylist()]
        # Values are coded as they appear, so the codes rise if each one's rows lie side by side.
        codes = encoded.indices.to_numpy().astype(np.min_scalar_type(len(own)))
        counts, is_listed = np.bincount(codes), (codes[1:] < codes[:-1]).any()
        firsts = np.cumsum(counts) - counts + (listed_rows if is_listed else starts[index])
        pieces.append(np.broadcast_arrays(own, index, counts, firsts, is_listed))
        if is_listed:
            listed.append((np.argsort(codes, kind="stable") + starts[index]).astype(dtype))
            listed_rows += len(codes)
    if not pieces:
        raise DataError(f"The data has no rows to mix by {by!r}. Check its files and the stages.")
    value, shard, count, first, in_list = map(np.concatenate, zip(*pieces, strict=True))
    return numbers, Pieces(value, shard, count, first, in_list, np.concatenate(listed))


def _values(shards: Shards, index: int, by: str, first_row: int) -> pa.Array:
    array, selected, _ = load_columns(shards, index, [Column(by, shards.schema.field(by).type)])[by]
    if selected is not None:
        array = array.take(selected)
    if pa.types.is_dictionary(array.type):
        array = array.dictionary_decode()
    if array.null_count:
        row = first_row + array.is_null().index(True).as_py()
        raise DataError(
            f"mix.by names {by!r}, which is null in row {row}, and a null belongs to no part. "
            "Fill the nulls in a map stage, or drop their rows with `where`."
        )
    return array
