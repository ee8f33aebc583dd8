"""From the values of one column to a few bins with their counts."""

import math
import sys
from dataclasses import dataclass
from fractions import Fraction
from itertools import pairwise
from typing import Any

import numpy as np
import pyarrow as pa

from shardline.formats.display.samples import in_brief

BINS = 10
LONG_TAIL = 30


@dataclass(frozen=True)
class Bin:
    """The rows from `low` to `high`, as JSON values. A float at an edge is in the higher bin."""

    low: Any
    high: Any
    rows: int


def by_value(values: pa.ChunkedArray) -> list[Bin]:
    counted = values.value_counts().sort(by="values")
    pairs = zip(_shown(counted.field(0)), counted.field(1).to_pylist(), strict=True)
    return [Bin(value, value, rows) for value, rows in pairs]


def by_range(values: pa.ChunkedArray) -> list[Bin]:
    """Bins of numbers or times. NaN and each infinity get a bin of their own."""
    kind = values.type
    if pa.types.is_floating(kind):
        numbers = values.to_numpy().astype(np.float64)
        finite = np.isfinite(numbers)
        return _of_floats(numbers[finite]) + by_value(values.filter(~finite))
    ticks = pa.int32() if kind.bit_width == 32 else pa.int64()
    whole = values if pa.types.is_integer(kind) else values.cast(ticks)
    numbers = whole.to_numpy()
    low, high = int(numbers.min()), int(numbers.max())
    step = int(_round_step(max(Fraction(high - low + 1, BINS), Fraction(1))))
    bins = _of_integers(numbers, [low, *range((low // step + 1) * step, high + 1, step)])
    ends = (pa.array([each.low, each.high], whole.type).cast(kind) for each in bins)
    pairs = zip(map(_shown, ends), bins, strict=True)
    return [Bin(first, last, each.rows) for (first, last), each in pairs]


def by_length(lengths: pa.ChunkedArray) -> list[Bin]:
    """If a few rows are far longer than most, the bins widen, or one would hold nearly all."""
    numbers = lengths.to_numpy()
    low, high = int(numbers.min()), int(numbers.max())
    if high <= LONG_TAIL * max(np.median(numbers), 1):
        return by_range(lengths)
    steps = (digit * 10**power for power in range(len(str(high))) for digit in (1, 3))
    return _of_integers(numbers, [low, *(step for step in steps if low < step <= high)])


def _of_integers(numbers: np.ndarray, starts: list[int]) -> list[Bin]:
    ends = [*(start - 1 for start in starts[1:]), int(numbers.max())]
    return list(map(Bin, starts, ends, _counts(numbers, starts)))


def _of_floats(numbers: np.ndarray) -> list[Bin]:
    low, high = Fraction(numbers.min()), Fraction(numbers.max())  # whose difference cannot overflow
    step, most = _round_step((high - low) / BINS), Fraction(sys.float_info.max)
    places = range(math.floor(low / step), math.ceil(high / step) + 1)
    edges = sorted({float(max(-most, min(place * step, most))) for place in places})
    counts = _counts(numbers, edges[:-1])
    return [Bin(*ends, rows) for ends, rows in zip(pairwise(edges), counts, strict=True)]


def _round_step(least: Fraction) -> Fraction:
    """1, 2 or 5 times a power of ten."""
    power = Fraction(10) ** math.floor(math.log10(least.numerator) - math.log10(least.denominator))
    return next(times * power for times in (1, 2, 5, 10, 20) if times * power >= least)


def _counts(numbers: np.ndarray, starts: list[int] | list[float]) -> list[int]:
    places = np.searchsorted(np.array(starts[1:], numbers.dtype), numbers, side="right")
    return np.bincount(places, minlength=len(starts)).tolist()


def _shown(values: pa.Array) -> list[Any]:
    kind = values.type
    if pa.types.is_float32(kind):  # 0.1, and not 0.10000000149
        return [in_brief(float(text)) for text in values.cast(pa.string()).to_pylist()]
    if not pa.types.is_temporal(kind):
        return [in_brief(value) for value in values.to_pylist()]
    unit = f" {kind.unit}" if pa.types.is_duration(kind) else ""
    return [text + unit for text in values.cast(pa.string()).to_pylist()]
