"""Rows as user code sees them, and what it returns as Arrow again."""

from collections.abc import Callable, Iterator, Mapping, MutableMapping, Sequence
from contextlib import suppress
from datetime import datetime
from numbers import Real
from typing import Any

import numpy as np
import pyarrow as pa

from shardline.config import BatchFormat
from shardline.errors import DataError
from shardline.formats.arrays import from_numpy, selectable, selectable_table

_ARROW_ERRORS = (pa.ArrowException, OverflowError, TypeError, ValueError)
_KINDS = (bool | np.bool_, Real, str, bytes | bytearray, list | tuple | np.ndarray, dict, datetime)


class Batch(dict[str, Any]):
    """A dict of a table's columns, or of one row's values. Each is converted when first read."""

    def __init__(self, arrow: Mapping[str, pa.ChunkedArray], read: Callable[[str], Any]) -> None:
        self._arrow, self._read = arrow, read
        super().__init__(arrow)

    @classmethod
    def of(cls, table: pa.Table, batch_format: BatchFormat) -> "Batch":
        arrow = dict(zip(table.schema.names, table.columns, strict=True))
        convert = to_numpy if batch_format == "numpy" else to_python
        return cls(arrow, lambda name: convert(arrow[name]))

    def row(self, index: int) -> "Batch":
        return Batch(self._arrow, lambda name: self[name][index])

    def rejoin(self, name: str, values: list[Any], origins: list[int]) -> Any:
        """One column of rows made from those at `origins`: still Arrow, if no row changed it."""
        if name not in self._arrow:
            return values
        column = self._arrow[name]
        # A list or dict may have been changed in place, so it is compared with a new copy.
        is_nested = getattr(column.type, "storage_type", column.type).num_fields
        before = Batch(self._arrow, self._read) if is_nested else self
        pairs = list(zip(values, origins, strict=True))
        if not all(value is column or _is_same(value, before[name][at]) for value, at in pairs):
            return [self[name][at] if value is column else value for value, at in pairs]
        if origins == list(range(len(column))):
            return column
        return selectable_table(pa.table({name: column})).take(origins)[name]

    def as_they_are(self) -> dict[str, Any]:
        """The columns, with those that were never read still in Arrow."""
        return dict(super().items())

    def __getitem__(self, name: str) -> Any:
        if name not in self:
            raise KeyError(f"{name} (the columns are: {', '.join(self)})")
        if name in self._arrow and super().__getitem__(name) is self._arrow[name]:
            self[name] = self._read(name)
        return super().__getitem__(name)

    # A dict's own methods would hand out Arrow columns. These read through `__getitem__`, and so
    # do `**batch`, `copy` and `|` once the class has an `__iter__` of its own.
    def __iter__(self) -> Iterator[str]:
        return super().__iter__()

    def __reduce__(self) -> tuple[Any, ...]:
        return dict, (dict(self),)

    def __repr__(self) -> str:
        return repr(dict(self))

    def pop(self, name: str, /, *default: Any) -> Any:
        self.get(name)
        return super().pop(name, *default)

    get, items, values = Mapping.get, Mapping.items, Mapping.values  # type: ignore[assignment]
    setdefault, __eq__ = MutableMapping.setdefault, Mapping.__eq__


def as_batch(table: pa.Table, batch_format: BatchFormat) -> Batch | pa.Table:
    return selectable_table(table) if batch_format == "arrow" else Batch.of(table, batch_format)


def to_python(column: pa.ChunkedArray) -> list[Any]:
    """Python values, but for tensors, which stay arrays of their shape."""
    if isinstance(column.type, pa.FixedShapeTensorType):
        return [None if row is None else row.copy() for row in to_numpy(column)]
    return column.to_pylist()


def to_numpy(column: pa.ChunkedArray) -> np.ndarray:
    """A read-only view where NumPy has the layout. Other columns, and nulls, come as objects."""
    array = column.chunk(0) if column.num_chunks == 1 else column.combine_chunks()
    if array.null_count:
        rows = iter(to_numpy(pa.chunked_array([selectable(array).drop_null()])))
        present = array.is_valid().to_pylist()
        return np.fromiter((next(rows) if valid else None for valid in present), object, len(array))
    if isinstance(array.type, pa.FixedShapeTensorType):
        flat = array.storage.flatten().to_numpy(zero_copy_only=False)
        axes = array.type.permutation or range(len(array.type.shape))
        return flat.reshape(len(array), *array.type.shape).transpose(0, *(a + 1 for a in axes))
    if pa.types.is_fixed_size_list(array.type):
        inner = to_numpy(pa.chunked_array([array.flatten()]))
        return inner.reshape(len(array), array.type.list_size, *inner.shape[1:])
    return array.to_numpy(zero_copy_only=False)


def to_arrow(name: str, values: Any, was: pa.DataType | None) -> pa.Array | pa.ChunkedArray:
    """A returned column. Python values that fit the type it `was` exactly keep that type."""
    if isinstance(values, pa.Array | pa.ChunkedArray):
        is_encoded = pa.types.is_dictionary(values.type)
        return values.cast(values.type.value_type) if is_encoded else values
    if hasattr(values, "__array__") and not hasattr(values, "iloc"):
        values = np.asarray(values)
    is_column = isinstance(values, Sequence) or np.ndim(values) > 0
    if isinstance(values, str | bytes) or not is_column:
        raise DataError(
            f"column {name!r} is one {type(values).__name__}. Return a list or an array with a "
            "value for each row, or set `batched: false`."
        )
    try:
        if hasattr(values, "iloc") and values.dtype != object:  # a pandas Series
            return to_arrow(name, pa.array(values), was)
        if isinstance(values, np.ndarray) and values.dtype.kind not in "OS":
            return from_numpy(values)
        return _from_objects(values if isinstance(values, list) else list(values), was)
    except _ARROW_ERRORS as error:
        kinds = sorted({type(value).__name__ for value in values if value is not None})
        raise DataError(
            f"column {name!r} cannot be stored. It holds {' and '.join(kinds)} ({error}). "
            "Give it one type: numbers, text, bytes, arrays, or lists or dicts of them."
        ) from None


def _is_same(value: Any, other: Any) -> bool:
    """Equal, and of one type at every depth: 1.0 is not 1."""
    if value is other or type(value) is not type(other):
        return value is other
    if isinstance(value, dict):
        return _is_same(list(value.items()), list(other.items()))
    if isinstance(value, np.ndarray):
        alike = (value.dtype, value.shape) == (other.dtype, other.shape)
        return alike and value.tobytes() == other.tobytes()
    if isinstance(value, list | tuple):
        return len(value) == len(other) and all(map(_is_same, value, other))
    return repr(value) == repr(other)


def _from_objects(values: list[Any], was: pa.DataType | None) -> pa.Array | pa.ChunkedArray:
    if was is not None and pa.types.is_map(was):
        with suppress(*_ARROW_ERRORS):
            if (pairs := pa.array(values, was)).to_pylist() == values:
                return pairs
    _refuse_mixed(values)
    first = next((value for value in values if value is not None), None)
    if isinstance(first, np.ndarray) and first.ndim > 1:
        return _from_tensors(values, first.shape)
    if was is not None and pa.types.is_uint64(was) and isinstance(first, int):
        with suppress(*_ARROW_ERRORS):
            if all(isinstance(value, int | None) for value in values):
                return pa.array(values, was)  # Arrow would try int64, and overflow
    array = _with_nanoseconds(pa.array(values), values)
    if was is not None and was != array.type and _family(was) == _family(array.type):
        with suppress(*_ARROW_ERRORS):
            kept = array.cast(was)
            if kept.cast(array.type).equals(array):
                return kept
    return array


def _with_nanoseconds(array: pa.Array, values: list[Any]) -> pa.Array:
    """Left to infer a type, Arrow cuts the times of pandas to microseconds."""
    if pa.types.is_timestamp(array.type) and any(getattr(v, "nanosecond", 0) for v in values):
        return pa.array(values, pa.timestamp("ns", array.type.tz))
    if pa.types.is_duration(array.type) and any(getattr(v, "nanoseconds", 0) for v in values):
        return pa.array(values, pa.duration("ns"))
    return array


def _refuse_mixed(values: Sequence[Any]) -> None:
    """Arrow would make True a number, text bytes and a time a date, and order a set by chance.

    Of lists and dicts, only the first that holds anything is looked into.
    """
    types = set(map(type, values)) - {type(None)}
    kinds = {next((k for k in _KINDS if issubclass(each, k)), each) for each in types}
    if len(kinds) > 1:
        raise TypeError("one would be turned into the other")
    if kinds & {set, frozenset}:
        raise TypeError("a set has no order: use sorted")
    if datetime in kinds and len({value.tzinfo is None for value in values if value}) > 1:
        raise TypeError("some have a time zone and some have none")
    if any(issubclass(each, list | tuple | dict) for each in types):
        first = next((v for v in values if isinstance(v, list | tuple | dict) and v), ())
        for inner in ([v] for v in first.values()) if isinstance(first, dict) else [first]:
            _refuse_mixed(inner)


def _from_tensors(values: list[Any], shape: tuple[int, ...]) -> pa.Array:
    present = [value for value in values if value is not None]
    if other := {np.shape(value) for value in present} - {shape}:
        raise ValueError(f"arrays of shape {shape} and {min(other)}: resize, or use .tolist()")
    tensors = from_numpy(np.stack(present))
    if len(present) == len(values):
        return tensors
    missing = np.array([value is None for value in values])
    return tensors.take(pa.array(np.cumsum(~missing) - 1, mask=missing))


def _family(kind: pa.DataType) -> str:
    """What Python sees of a type: `int32` and `int64` are both `int`."""
    if pa.types.is_list(kind) or pa.types.is_large_list(kind) or pa.types.is_fixed_size_list(kind):
        return f"list of {_family(kind.value_type)}"
    if pa.types.is_integer(kind):
        return "int"
    if pa.types.is_floating(kind):
        return "float"
    if pa.types.is_timestamp(kind):
        return f"time in {kind.tz}"
    return str(kind).removeprefix("large_").partition("[")[0]
