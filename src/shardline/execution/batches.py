"""Rows as user code sees them."""

from collections.abc import Callable, Iterator, Mapping, MutableMapping
from typing import Any

import numpy as np
import pyarrow as pa

from shardline.config import BatchFormat
from shardline.formats.arrays import selectable, selectable_table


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
