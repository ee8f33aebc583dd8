"""A hash of 128 bits for each row, from its values alone."""

from collections.abc import Callable
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from shardline.formats.arrays import selectable
from shardline.formats.arrow import lengths_of, plain, value_bytes
from shardline.formats.schema import is_bytes, is_list, is_text

Hashes = NDArray[np.uint64]
Bounds = NDArray[np.int64]
BytesOf = Callable[[pa.Array], NDArray[np.uint8]]

_NULLS = 1


def hash_rows(table: pa.Table) -> Hashes:
    """Two words for each row. They tell rows apart only among tables of the same types."""
    return _hash(table, _bytes)


def hash_keys(keys: pa.Table) -> Hashes:
    """The same for keys, which are equal as in SQL: 0.0 is -0.0, and every NaN is the same."""
    return _hash(keys, _comparable_bytes)


def _hash(table: pa.Table, bytes_of: BytesOf) -> Hashes:
    states = np.zeros((len(table), 2), np.uint64)
    for column in table.columns:
        start = 0
        for chunk in column.chunks:
            own = states[start : start + len(chunk)]
            _absorb(own, chunk, np.arange(len(chunk) + 1), bytes_of)
            start += len(chunk)
    return states


def _absorb(states: Hashes, array: pa.Array, bounds: Bounds, bytes_of: BytesOf) -> None:
    """Each row takes in the items of `array` from its bound to the next."""
    array = plain(array)
    if array.null_count:
        is_null = array.is_null().to_numpy(zero_copy_only=False)
        nulls_before = _running(is_null)[bounds]
        rows = np.repeat(np.arange(len(states)), np.diff(nulls_before))
        _absorb_items(states, np.flatnonzero(is_null) - bounds[rows], nulls_before, _NULLS)
        array, bounds = selectable(array).drop_null(), bounds - nulls_before
    kind = array.type
    if pa.types.is_null(kind):
        return
    if pa.types.is_struct(kind):
        # This parts the struct's nulls from those of its members.
        _absorb_items(states, np.diff(bounds), np.arange(len(bounds)))
        for member in array.flatten():
            _absorb(states, member, bounds, bytes_of)
    elif is_list(kind) or pa.types.is_fixed_size_list(kind):
        _absorb_items(states, lengths := lengths_of(array), bounds)
        _absorb(states, array.flatten(), _running(lengths)[bounds], bytes_of)
    elif is_text(kind) or is_bytes(kind):
        _absorb_items(states, lengths := lengths_of(array), bounds)
        _absorb_items(states, _bytes(array), _running(lengths)[bounds])
    else:
        _absorb_items(states, bytes_of(array), bounds * max(1, kind.bit_width // 8))


def _absorb_items(states: Hashes, items: NDArray[Any], bounds: Bounds, tag: int = 0) -> None:
    from shardline.tables.siphash import absorb  # numba is slow to import

    data = items.view(np.uint8)
    data.flags.writeable = False  # one compiled signature
    absorb(states, data, bounds * items.itemsize, tag)


def _bytes(array: pa.Array) -> NDArray[np.uint8]:
    return np.frombuffer(value_bytes(array) if len(array) else b"", np.uint8)


def _comparable_bytes(array: pa.Array) -> NDArray[np.uint8]:
    if not pa.types.is_floating(array.type):
        return _bytes(array)
    values = array.to_numpy().copy()
    values[values == 0] = 0
    values[np.isnan(values)] = np.nan
    return values.view(np.uint8)


def _running(counts: NDArray[Any]) -> Bounds:
    return np.concatenate([[0], np.cumsum(counts)])
