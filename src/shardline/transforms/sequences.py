"""Transforms that change the number of rows of token ids. Both take `batch_format: arrow`."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc


def sliding_windows(
    batch: pa.Table, size: int, stride: int | None = None, column: str = "input_ids"
) -> pa.Table:
    """Cut each row into windows of up to `size` ids, which start `stride` apart and cover it.

    The other columns are repeated for each of the row's windows.
    """
    stride = stride or size
    if not 0 < stride <= size:
        raise ValueError(f"stride must be from 1 to size ({size}), or ids would be skipped")
    rows, windows = [], []
    for row, ids in enumerate(batch[column].to_pylist()):
        for start in range(0, max(1, len(ids) - size + stride), stride):
            rows.append(row)
            windows.append(ids[start : start + size])
    place = batch.schema.get_field_index(column)
    others = batch.remove_column(place).take(rows)
    cut = pa.array(windows, batch[column].type)
    return others.add_column(place, column, cut) if others.num_columns else pa.table({column: cut})


def pack(
    batch: pa.Table,
    block_size: int,
    separator: int | None = None,
    pad: int | None = None,
    column: str = "input_ids",
) -> dict[str, np.ndarray]:
    """Join the rows, each followed by `separator`, and cut them into blocks of `block_size` ids.

    The last, short block of each batch is filled up with `pad`, or dropped if there is none.
    """
    ids = pc.list_flatten(batch[column]).to_numpy().astype(np.int32)
    if separator is not None:
        ends = np.cumsum(pc.list_value_length(batch[column]).fill_null(0).to_numpy())
        ids = np.insert(ids, ends, separator)
    if pad is not None:
        ids = np.pad(ids, (0, -len(ids) % block_size), constant_values=pad)
    return {column: ids[: len(ids) - len(ids) % block_size].reshape(-1, block_size)}
