"""The row numbers that an index stands for, as Python's lists and NumPy's arrays take it."""

import numpy as np

from shardline.tables.reading import RowNumbers


def numbers_of(index: object, count: int) -> RowNumbers:
    """`index` is a slice, or one or many row numbers, or a boolean for each of `count` rows."""
    if isinstance(index, slice):
        return np.arange(*index.indices(count))
    given = np.asarray(index)
    if given.dtype == bool and given.shape == (count,):
        return np.flatnonzero(given)
    if given.ndim > 1 or (given.size and given.dtype.kind not in "iu"):
        raise TypeError(
            "A dataset's index is a row number, a slice, a list of row numbers, a boolean for each "
            f"row, or a column's name. This is a {type(index).__name__} of none of these kinds."
        )
    rows = given.reshape(-1)
    if len(outside := rows[(rows >= count) | (rows < -count)]):
        raise IndexError(f"There is no row {outside[0]}: the dataset has {count:,} rows.")
    return rows.astype(np.int64) % max(count, 1)
