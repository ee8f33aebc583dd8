"""Python values as an Arrow column, built one level of nesting at a time.

Given nested values, Arrow would drop masks and nanoseconds, make True a number and text bytes, and
order a set by chance. Here it gets only flat values of one kind.
"""

from collections.abc import Mapping, Sequence
from datetime import datetime, time
from itertools import chain
from numbers import Real
from typing import Any, TypeAlias

import numpy as np
import pyarrow as pa

from shardline.formats.arrays import from_numpy
from shardline.formats.python import to_numpy
from shardline.formats.shapes import nested, with_nulls

Column: TypeAlias = pa.Array | pa.ChunkedArray

_LISTS = (list, tuple, np.ndarray)
_KINDS: tuple[Any, ...] = (
    bool | np.bool_,
    np.timedelta64,
    Real,
    str,
    bytes | bytearray,
    _LISTS,
    Mapping,
    datetime,
)
_PIXEL_MODES = ("1", "L", "LA", "RGB", "RGBA", "I", "I;16", "I;16L", "I;16B", "F")
_PLAIN = {bool: pa.bool_(), int: pa.int64(), float: pa.float64(), str: pa.string()}


def from_objects(values: list[Any], is_inner: bool = False) -> Column:
    """Raises TypeError or ValueError, with what to do, for values that it would change."""
    types = set(map(type, values)) - {type(None)}
    if any(map(_is_foreign, types)):
        values = [_native(value) for value in values]
        types = set(map(type, values)) - {type(None)}
    kinds = {next((k for k in _KINDS if issubclass(each, k)), each) for each in types}
    if len(kinds) > 1:
        names = " and ".join(sorted(each.__name__ for each in types))
        raise TypeError(f"{names} cannot share one type without changing a value")
    if kinds & {set, frozenset}:
        raise TypeError("a set has no order: use sorted")
    if Mapping in kinds:
        return _structs(values)
    if _LISTS not in kinds:
        return _scalars(values, types)
    present = [value for value in values if value is not None]
    if arrays := _of_one_rank(present):
        return with_nulls(_arrays(arrays, is_inner), _missing(values))
    return _lists(values, from_objects(list(chain.from_iterable(present)), is_inner=True))


def as_array(value: Any) -> np.ndarray:
    """Any library's array, tensor or image in NumPy, with its mask, in a type that Arrow has."""
    if isinstance(value, pa.Array | pa.ChunkedArray) or hasattr(value, "iloc"):
        arrow = pa.array(value) if hasattr(value, "iloc") else value
        return to_numpy(pa.chunked_array(getattr(arrow, "chunks", [arrow]), arrow.type))
    if hasattr(value, "detach"):  # torch
        value = value.detach().cpu()
        if str(value.dtype).startswith(("torch.bf", "torch.float8")):
            value = value.float()
    elif hasattr(value, "getpalette") and value.mode not in _PIXEL_MODES:
        raise TypeError(f'an array would lose the colours of mode {value.mode}: use convert("RGB")')
    array = value if isinstance(value, np.ma.MaskedArray) else np.asarray(value)
    if array.dtype.type.__module__ == "ml_dtypes":  # bfloat16, and others that float32 holds
        return array.astype(np.float32, casting="safe")
    if array.dtype.kind == "c":
        raise TypeError("for complex numbers, use np.stack([z.real, z.imag], axis=-1)")
    return array if array.dtype.isnative else array.astype(array.dtype.newbyteorder("="))


def _is_foreign(kind: type) -> bool:
    """Whether values of `kind` may need `_native`."""
    if issubclass(kind, np.generic):
        return kind.__module__ == "ml_dtypes"
    is_array = hasattr(kind, "__array__") or hasattr(kind, "__array_interface__")
    return is_array or kind.__name__ in ("NAType", "NaTType")


def _native(value: Any) -> Any:
    if not _is_foreign(type(value)):
        return value
    if value is np.ma.masked or type(value).__name__ in ("NAType", "NaTType"):
        return None
    array = as_array(value)
    return array if array.ndim else None if np.ma.is_masked(array) else array[()]


def _scalars(values: list[Any], types: set[type]) -> Column:
    if types in ({np.datetime64}, {np.timedelta64}):
        present = np.array([value for value in values if value is not None])
        return with_nulls(from_numpy(present), _missing(values))
    if any(issubclass(each, datetime | time) for each in types):
        zoned = {value.tzinfo is not None for value in values if value is not None}
        if len(zoned) > 1:
            raise TypeError("some have a time zone and some have none")
        if time in types and True in zoned:
            raise TypeError("a time of day would lose its zone: use isoformat")
    if len(types) > 1 and any(issubclass(each, np.number) for each in types):
        return _mixed_numbers(values)
    try:
        array = pa.array(values, _PLAIN.get(*types) if len(types) == 1 else None)
    except OverflowError:
        if types != {int}:
            raise
        return pa.array(values, pa.uint64())
    # Left to infer a type, Arrow cuts the times of pandas to microseconds.
    if pa.types.is_timestamp(array.type) and any(getattr(v, "nanosecond", 0) for v in values):
        return pa.array(values, pa.timestamp("ns", array.type.tz))
    if pa.types.is_duration(array.type) and any(getattr(v, "nanoseconds", 0) for v in values):
        return pa.array(values, pa.duration("ns"))
    return array


def _mixed_numbers(values: list[Any]) -> Column:
    """In the type of the NumPy numbers among them, if that holds them all."""
    numbers = [value.item() if isinstance(value, np.number) else value for value in values]
    if any(isinstance(number, np.number) for number in numbers):
        raise TypeError("Arrow has no longer float than float64: use astype")
    try:
        if (array := pa.array(values)).to_pylist() == numbers:
            return array
    except (pa.ArrowException, OverflowError, TypeError):
        pass
    return from_objects(numbers)


def _structs(values: list[Any]) -> Column:
    names = list(dict.fromkeys(chain.from_iterable(filter(None, values))))
    if not all(isinstance(name, str) for name in names):
        raise TypeError("a dict's keys must be text: use str")
    members = [
        from_objects([row.get(name) if row and name in row else None for row in values], True)
        for name in names
    ]
    if not names or any(isinstance(member, pa.ChunkedArray) for member in members):
        return pa.array(values, pa.struct(zip(names, (m.type for m in members), strict=True)))
    return pa.StructArray.from_arrays(members, names, mask=_mask(values))


def _lists(values: list[Any], items: Column) -> Column:
    if isinstance(items, pa.ChunkedArray):  # over 2 GB of text, which Arrow must cut between rows
        return pa.array(values, pa.list_(items.type))
    ends = np.cumsum([0, *(0 if row is None else len(row) for row in values)])
    return pa.ListArray.from_arrays(ends, items, mask=_mask(values))


def _of_one_rank(rows: list[Any]) -> list[np.ndarray]:
    """The rows, if all are arrays with equally many axes. An empty list counts as such an array."""
    model = next((row for row in rows if len(row)), rows[0])
    if not isinstance(model, np.ndarray):
        return []
    arrays = [row if len(row) or np.ndim(row) == model.ndim > 1 else model[:0] for row in rows]
    alike = all(isinstance(row, np.ndarray) and row.ndim == model.ndim for row in arrays)
    return arrays if alike else []


def _arrays(rows: list[np.ndarray], is_inner: bool) -> Column:
    """Lists for arrays of one axis, tensors for arrays of one shape, or else nested lists."""
    scalars = _joined([row.reshape(-1) for row in rows])
    if rows[0].ndim == 1:
        return _lists(rows, scalars)
    shapes = np.array([row.shape for row in rows])
    if is_inner or not len(scalars) or (shapes != shapes[0]).any():
        return nested(scalars, shapes)
    storage = pa.FixedSizeListArray.from_arrays(scalars, rows[0].size)
    kind = pa.fixed_shape_tensor(scalars.type, rows[0].shape)
    return pa.ExtensionArray.from_storage(kind, storage)


def _joined(rows: list[np.ndarray]) -> Column:
    """Flat arrays, end to end. NumPy joins them only where its common type changes no value."""
    dtypes = {row.dtype for row in rows}
    kinds = {dtype.kind for dtype in dtypes}
    are_small = kinds <= set("iuf") and all(d.kind == "f" or d.itemsize < 8 for d in dtypes)
    if "O" in kinds or (len(kinds) > 1 and not are_small):
        return from_objects(list(chain.from_iterable(rows)), is_inner=True)
    is_masked = any(isinstance(row, np.ma.MaskedArray) for row in rows)
    return from_numpy(np.ma.concatenate(rows) if is_masked else np.concatenate(rows))


def _missing(values: Sequence[Any]) -> np.ndarray:
    return np.array([value is None for value in values], bool)


def _mask(values: Sequence[Any]) -> pa.Array | None:
    return pa.array(missing) if (missing := _missing(values)).any() else None
