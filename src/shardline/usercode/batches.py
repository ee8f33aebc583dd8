"""Rows as user code sees them."""

from collections.abc import Callable, Iterator, Mapping, MutableMapping
from typing import Any

import numpy as np
import pyarrow as pa

from shardline.config import BatchFormat
from shardline.formats.arrays import take_values, unsliced_table
from shardline.formats.python import is_nested, to_numpy, to_python


class Batch(dict[str, Any]):
    """A dict of a table's columns, or of one row's values. Each is converted when first read."""

    def __init__(self, arrow: Mapping[str, pa.ChunkedArray], read: Callable[[str], Any]) -> None:
        self._arrow, self._read = arrow, read
        self._given: dict[str, Any] = {}
        super().__init__(arrow)

    @classmethod
    def of(cls, table: pa.Table, batch_format: BatchFormat) -> "Batch":
        arrow = dict(zip(table.schema.names, table.columns, strict=True))
        return cls(arrow, lambda name: reader(batch_format)(arrow[name]))

    def row(self, index: int) -> "Batch":
        return Batch(self._arrow, lambda name: self[name][index])

    def unread(self, values: Any) -> Any:
        """The Arrow column that `values` were read from, if they are unchanged. Else `values`."""
        for name, given in self._given.items():
            if values is given and is_same(given, self._read(name)):
                return self._arrow[name]
        return values

    def source_of(self, values: Any) -> str | None:
        """The column that `values` are or were read from, even if they have been changed since."""
        known = (*self._arrow.items(), *self._given.items())
        return next((name for name, column in known if values is column), None)

    def rejoin(self, name: str, values: list[Any], origins: list[int]) -> Any:
        """One column of rows made from those at `origins`: still Arrow, if no row changed it."""
        if name not in self._arrow:
            return values
        column = self._arrow[name]
        # A list or dict may have been changed in place, so it is compared with a new copy.
        before = Batch(self._arrow, self._read) if is_nested(column.type) else self
        pairs = list(zip(values, origins, strict=True))
        if not all(value is column or is_same(value, before[name][at]) for value, at in pairs):
            return [self[name][at] if value is column else value for value, at in pairs]
        if origins == list(range(len(column))):
            return column
        return take_values(column, origins)

    def as_they_are(self) -> dict[str, Any]:
        """The columns, with those that were never read still in Arrow."""
        return dict(super().items())

    def __getitem__(self, name: str) -> Any:
        if name not in self:
            raise KeyError(f"{name} (the columns are: {', '.join(self)})")
        if name in self._arrow and super().__getitem__(name) is self._arrow[name]:
            self[name] = self._given[name] = self._read(name)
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
    return unsliced_table(table) if batch_format == "arrow" else Batch.of(table, batch_format)


def reader(batch_format: BatchFormat) -> Callable[[pa.ChunkedArray], Any]:
    return to_numpy if batch_format == "numpy" else to_python


def is_same(value: Any, other: Any) -> bool:
    """Equal, and of one type at every depth: 1.0 is not 1."""
    if value is other or type(value) is not type(other):
        return value is other
    if isinstance(value, dict):
        return list(value) == list(other) and is_same(list(value.values()), list(other.values()))
    if isinstance(value, np.ndarray):
        if value.ndim and other.ndim and object in (value.dtype, other.dtype):
            return is_same(list(value), list(other))  # a null in any row makes objects of them all
        if (value.dtype, value.shape) != (other.dtype, other.shape):
            return False
        is_large = value.nbytes > 1 << 16
        is_one_view = is_large and value.__array_interface__ == other.__array_interface__
        return is_one_view or value.tobytes() == other.tobytes()
    if isinstance(value, list | tuple):
        types = set(map(type, value))
        if len(types) == 1 and types <= {int, str, bytes, bool}:
            return types == set(map(type, other)) and value == other
        if types == {float} == set(map(type, other)):
            return np.array(value).tobytes() == np.array(other).tobytes()
        return len(value) == len(other) and all(map(is_same, value, other))
    return value == other if isinstance(value, str | bytes) else repr(value) == repr(other)
