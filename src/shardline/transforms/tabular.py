"""Imputing, scaling and encoding of several columns. They are fastest on `batch_format: arrow`.

A value is missing if it is null or NaN.
"""

import math
from collections import Counter
from collections.abc import Mapping, Sequence
from functools import reduce

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from shardline.transforms.arrays import AnyBatch, array_of
from shardline.warning import count, warn

Figures = Mapping[str, float]
Fitted = Mapping[str, Figures]
Names = Mapping[str, Sequence[str]]
Counts = dict[str, Counter[str]]


class Numbers:
    """Fits each column's `mean`, `std`, `min` and `max`, and counts what is `missing`."""

    def __init__(self, columns: str | Sequence[str]) -> None:
        self.columns = _listed(columns)

    def partial(self, batch: AnyBatch) -> Fitted:
        return {name: _figures(_numbers(batch, name)) for name in self.columns}

    def merge(self, parts: list[Fitted]) -> Fitted:
        return {name: reduce(_merged, (part[name] for part in parts)) for name in self.columns}

    def finish(self, merged: Fitted) -> Fitted:
        fitted = {}
        for name, figures in merged.items():
            own = dict(figures)
            own["std"] = math.sqrt(own.pop("squares") / max(own["count"], 1))
            if own["min"] == own["max"]:  # where rounding would leave a deviation to divide by
                own |= {"mean": own["min"], "std": 0.0}
                held = "one value" if own["count"] else "no values"
                warn(f"{name} has {held} in the split that is fitted on. Leave it out of `columns`")
            fitted[name] = own
        return fitted


class Categories:
    """Fits each column's commonest values, as sorted text. A value's id is its place, from 1."""

    def __init__(self, columns: str | Sequence[str], size: int = 1000, min_count: int = 1) -> None:
        if size < 1:
            raise ValueError(f"size is a number of categories, so it must be 1 or more, not {size}")
        self.columns, self.size, self.min_count = _listed(columns), size, min_count

    def partial(self, batch: AnyBatch) -> Counts:
        tallies = {name: _names(batch, name).drop_null().value_counts() for name in self.columns}
        return {
            name: Counter({each["values"]: each["counts"] for each in tally.to_pylist()})
            for name, tally in tallies.items()
        }

    def merge(self, parts: list[Counts]) -> Counts:
        total: Counts = {name: Counter() for name in self.columns}
        for part in parts:
            for name, counts in part.items():
                total[name].update(counts)
        return total

    def finish(self, merged: Counts) -> Names:
        fitted = {}
        for name, counts in merged.items():
            common = sorted((-n, value) for value, n in counts.items() if n >= self.min_count)
            if len(common) > self.size:
                warn(
                    f"{name} has {len(common):,} values, and only the {self.size:,} commonest "
                    "get an id. To keep more, raise `size`"
                )
            fitted[name] = sorted(value for _, value in common[: self.size])
        return fitted


def impute(
    batch: AnyBatch, numbers: Fitted, value: float | None = None, flags: bool = False
) -> dict[str, np.ndarray]:
    """Fill the gaps in the columns of fitted `Numbers` with their mean, or with `value`.

    With `flags`, a column `NAME_missing` says where they were.
    """
    filled = {}
    for name, figures in numbers.items():
        missing = np.isnan(values := _numbers(batch, name))
        count("values imputed", missing.sum())
        filled[name] = np.where(missing, figures["mean"] if value is None else value, values)
        if flags:
            filled[f"{name}_missing"] = missing
    return filled


def scale(batch: AnyBatch, numbers: Fitted, by: str = "std") -> dict[str, pa.Array]:
    """Scale the columns of fitted `Numbers` to mean 0 and deviation 1, or `by: range` to 0 to 1.

    A missing value becomes null. A column that was constant is only shifted.
    """
    scaled = {name: _scaled(batch, name, figures, by) for name, figures in numbers.items()}
    return {name: pa.array(values, mask=np.isnan(values)) for name, values in scaled.items()}


def encode(batch: AnyBatch, categories: Names) -> dict[str, np.ndarray]:
    """Replace the columns of fitted `Categories` by ids. A missing or unseen value gets 0."""
    encoded = {}
    for name, known in categories.items():
        values, ids = _names(batch, name), {value: id_ for id_, value in enumerate(known, 1)}
        distinct = values.dictionary_encode(null_encoding="encode")
        found = np.array([ids.get(value, 0) for value in distinct.dictionary.to_pylist()], np.int32)
        encoded[name] = found[distinct.indices.to_numpy()]
        count("unseen categories", np.count_nonzero(encoded[name] == 0) - values.null_count)
    return encoded


def features(
    batch: AnyBatch,
    numbers: Fitted | None = None,
    categories: Names | None = None,
    by: str = "std",
    column: str = "features",
) -> dict[str, np.ndarray]:
    """Adds one `float32` vector, of the `numbers` and then the `categories`.

    A number is imputed by its mean and scaled. If the fit saw gaps in its column, a flag for them
    follows it. A category is one-hot by its id, so the first entry is for missing and unseen ones.
    """
    entries: list[np.ndarray] = []
    for name, figures in (numbers or {}).items():
        entries.append(_scaled(impute(batch, {name: figures}), name, figures, by))
        if figures["missing"]:
            entries.append(np.isnan(_numbers(batch, name)))
    for name, known in (categories or {}).items():
        entries.append(encode(batch, {name: known})[name][:, None] == np.arange(len(known) + 1))
    if not entries:
        raise ValueError("it has no columns. List a fit `numbers` or `categories` under `uses`")
    return {column: np.column_stack(entries).astype(np.float32, copy=False)}


def _listed(columns: str | Sequence[str]) -> list[str]:
    return [columns] if isinstance(columns, str) else list(columns)


def _numbers(batch: AnyBatch, column: str) -> np.ndarray:
    """A column as `float64`, with NaN for a missing value."""
    values, types = array_of(batch, column), pa.types
    kinds = types.is_integer, types.is_floating, types.is_decimal, types.is_boolean, types.is_null
    if not any(is_kind(values.type) for is_kind in kinds):
        raise ValueError(
            f"{column} holds {values.type}, not numbers. Convert it, or fit it with `Categories`"
        )
    numbers = values.cast(pa.float64(), safe=False).to_numpy(zero_copy_only=False)
    if np.isinf(numbers).any():
        raise ValueError(f"{column} holds an infinity. Drop it with `where: not isinf({column})`")
    return numbers


def _names(batch: AnyBatch, column: str) -> pa.Array:
    """A column as text, so that a value keeps its id when a new file widens 7 to 7.0 or "7"."""
    values = array_of(batch, column)
    if values.type.num_fields:
        raise ValueError(f"{column} holds {values.type}, and a category must be a single value")
    return pc.if_else(values.is_null(nan_is_null=True), None, values.cast(pa.large_string()))


def _figures(numbers: np.ndarray) -> Figures:
    present = numbers[~np.isnan(numbers)]
    some = present if len(present) else np.zeros(1)
    return {
        "count": len(present),
        "missing": len(numbers) - len(present),
        "mean": (mean := some.mean()),
        "squares": np.square(some - mean).sum(),
        "min": some.min(),
        "max": some.max(),
    }


def _merged(one: Figures, other: Figures) -> Figures:
    missing, total = one["missing"] + other["missing"], one["count"] + other["count"]
    if not (one["count"] and other["count"]):
        return {**(one if one["count"] else other), "missing": missing}
    gap, share = other["mean"] - one["mean"], other["count"] / total
    return {
        "count": total,
        "missing": missing,
        "mean": one["mean"] + gap * share,
        "squares": one["squares"] + other["squares"] + gap * gap * one["count"] * share,
        "min": min(one["min"], other["min"]),
        "max": max(one["max"], other["max"]),
    }


def _scaled(batch: AnyBatch, column: str, figures: Figures, by: str) -> np.ndarray:
    ways = {
        "std": (figures["mean"], figures["std"]),
        "range": (figures["min"], figures["max"] - figures["min"]),
    }
    if by not in ways:
        raise ValueError(f"`by` is std or range, not {by!r}")
    zero, unit = ways[by]
    return ((_numbers(batch, column) - zero) / (unit or 1)).astype(np.float32)
