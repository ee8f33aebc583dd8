"""The usual column of numbers, recognised from its bytes and with no pattern matched per cell."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from shardline.sources.readers.csv.cells import kinds_of, layout
from shardline.sources.typing.cell_kinds import Kind, integer_kind

_MINUS, _POINT, _SLASH, _ZERO, _NINE = b"-./09"
_LONGEST = 40  # so that no value vanishes as a float
_FLOATS_BELOW = 1e15


def plain_numbers(cells: pa.Array) -> tuple[set[Kind], pa.Array] | None:
    """The kinds that `kinds_of` would find and the cells as numbers, or None at any doubt."""
    if not len(cells):
        return None
    ends, codes = layout(cells)
    if not (is_filled := ends[1:] > ends[:-1]).all():
        cells = pc.if_else(is_filled, cells, None)
    values = cells.drop_null() if cells.null_count else cells
    if not len(values):
        return None
    if cells.null_count:
        ends, codes = layout(values)
    if np.diff(ends).max() > _LONGEST or _has_leading_zero(ends, codes):
        return None
    is_odd = (codes - np.uint8(_MINUS) > _NINE - _MINUS) | (codes == _SLASH)
    points = int(np.count_nonzero(codes == _POINT))
    if is_odd.any():
        rows = np.unique(np.searchsorted(ends, np.flatnonzero(is_odd), "right") - 1)
        odd = values.take(rows)
        if len(rows) > len(values) // 2 or kinds_of(odd) != {Kind.FLOAT}:
            return None
        points += len(odd) - pc.match_substring(odd, ".").true_count  # as in 1e-05
    try:
        numbers = cells.cast(pa.float64() if points else pa.int64())
    except pa.ArrowInvalid:
        return None
    low, high = pc.min_max(numbers).as_py().values()
    if not points:
        return {integer_kind(low, high)}, numbers
    if max(-low, high) >= _FLOATS_BELOW:
        return None
    return {Kind.FLOAT} if points == len(values) else {Kind.FLOAT, Kind.INTEGER}, numbers


def _has_leading_zero(ends: np.ndarray, codes: np.ndarray) -> bool:
    first = ends[:-1] + (codes.take(ends[:-1]) == _MINUS)
    rows = np.flatnonzero(codes.take(first, mode="clip") == _ZERO)
    second = first[rows] + 1
    following = codes[second[second < ends[rows + 1]]]
    return bool(((following >= _ZERO) & (following <= _NINE)).any())
