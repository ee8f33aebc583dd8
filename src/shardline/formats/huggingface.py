"""Shards as tables of `datasets`, which has no type for Arrow's tensors."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import pyarrow as pa

from shardline.errors import DataError
from shardline.formats.arrow import read_arrow
from shardline.formats.schema import empty_table

if TYPE_CHECKING:
    from datasets import Dataset
    from datasets.table import MemoryMappedTable


def mapped_dataset(paths: Sequence[Path], schema: pa.Schema, digest: str) -> "Dataset":
    """The shards at `paths`, end to end."""
    from datasets import Dataset
    from datasets.table import ConcatenationTable, InMemoryTable

    empty = pa.table(list(map(tensors_as_lists, empty_table(schema).columns)), schema.names)
    for field in empty.schema:
        _require_feature(field)
    blocks = list(map(mapped_table, paths))
    table = ConcatenationTable.from_blocks(blocks) if blocks else InMemoryTable(empty)
    return Dataset(table, fingerprint=digest)


def _require_feature(field: pa.Field) -> None:
    from datasets import Features

    try:
        Features.from_arrow_schema(pa.schema([field]))
    except ValueError:
        raise DataError(
            f"The column {field.name!r} is {field.type}, for which `datasets` has no type. Convert "
            "it in a stage, or write the data with `shardline export` and load that."
        ) from None


def mapped_table(path: Path) -> "MemoryMappedTable":
    """A shard with its tensors as nested lists. It is mapped, and pickles as its path."""
    from datasets.table import MemoryMappedTable

    replays: list[tuple[str, Any, Any]] = [
        ("set_column", (place, field.name, _NestedColumn(path, field.name)), {})
        for place, field in enumerate(read_arrow(path).schema)
        if isinstance(field.type, pa.FixedShapeTensorType)
    ]
    return MemoryMappedTable.from_file(str(path), replays)


def tensors_as_lists(column: pa.ChunkedArray) -> pa.ChunkedArray:
    """Tensors as fixed-size lists, nested by axis. Only those with permuted axes are copied."""
    kind = column.type
    if not isinstance(kind, pa.FixedShapeTensorType):
        return column
    chunks = [chunk.storage for chunk in column.chunks] or [pa.array([], kind.storage_type)]
    return pa.chunked_array([_nested(chunk, kind) for chunk in chunks])


@dataclass(frozen=True)
class _NestedColumn:
    """A column that is computed again from its file whenever `datasets` unpickles the table."""

    path: Path
    name: str

    def __arrow_c_stream__(self, requested_schema: Any = None) -> Any:
        column = tensors_as_lists(read_arrow(self.path)[self.name])
        return column.__arrow_c_stream__(requested_schema)


def _nested(rows: pa.FixedSizeListArray, kind: pa.FixedShapeTensorType) -> pa.Array:
    size = rows.type.list_size
    values = rows.values.slice(rows.offset * size, len(rows) * size)
    axes = list(kind.permutation or range(len(kind.shape)))
    if axes != sorted(axes):
        places = np.arange(len(values)).reshape(len(rows), *kind.shape)
        values = values.take(places.transpose(0, *(axis + 1 for axis in axes)).ravel())
    outer, *inner = (kind.shape[axis] for axis in axes)
    for length in reversed(inner):
        values = pa.FixedSizeListArray.from_arrays(values, length)
    mask = rows.is_null() if rows.null_count else None
    return pa.FixedSizeListArray.from_arrays(values, outer, mask=mask)
