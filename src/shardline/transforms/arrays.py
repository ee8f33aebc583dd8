"""A batch's columns as Arrow arrays, for transforms that take any `batch_format`."""

from collections.abc import Mapping
from typing import Any, TypeAlias

import pyarrow as pa

AnyBatch: TypeAlias = pa.Table | Mapping[str, Any]


def array_of(batch: AnyBatch, column: str) -> pa.Array:
    names = batch.column_names if isinstance(batch, pa.Table) else list(batch)
    if column not in names:
        raise ValueError(f"there is no column {column!r}. The columns are: {', '.join(names)}")
    values = batch[column]
    array = values if isinstance(values, pa.ChunkedArray) else pa.array(values)
    if isinstance(array, pa.ChunkedArray):
        is_text = pa.types.is_string(array.type)  # which may not fit into one array as it is
        array = (array.cast(pa.large_string()) if is_text else array).combine_chunks()
    return array.dictionary_decode() if pa.types.is_dictionary(array.type) else array
