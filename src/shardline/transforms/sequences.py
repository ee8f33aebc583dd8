"""Transforms that change the number of rows of token ids. Both take `batch_format: arrow`."""

from collections.abc import Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from shardline.warning import count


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
        for start in range(0, max(1, len(ids or ()) - size + stride), stride):
            rows.append(row)
            windows.append(ids and ids[start : start + size])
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
    keep: str | Sequence[str] = (),
) -> dict[str, np.ndarray | pa.ChunkedArray]:
    """Join the rows, each followed by `separator`, and cut them into blocks of `block_size` ids.

    The last, short block of each batch is filled up with `pad`, or dropped if there is none.
    Rows that differ in the columns of `keep` are packed apart, and each block has their values.
    """
    if not _are_ids(pc.list_flatten(batch[column])):
        raise ValueError(
            f"{column} holds a null, or a value that is no int32. Mend it in an earlier stage"
        )
    kept = [keep] if isinstance(keep, str) else list(keep)
    if not kept:
        return {column: _blocks(batch[column], block_size, separator, pad)}
    groups = _groups(batch.select(kept))
    blocks = [_blocks(batch[column].take(rows), block_size, separator, pad) for rows in groups]
    firsts = np.concatenate(
        [rows[:1].repeat(len(b)) for rows, b in zip(groups, blocks, strict=True)]
    )
    return {column: np.concatenate(blocks), **{name: batch[name].take(firsts) for name in kept}}


def _are_ids(values: pa.ChunkedArray) -> bool:
    try:
        return not values.cast(pa.int32()).null_count
    except pa.ArrowInvalid:
        return False


def _blocks(rows: pa.ChunkedArray, size: int, separator: int | None, pad: int | None) -> np.ndarray:
    ids = pc.list_flatten(rows).to_numpy().astype(np.int32)
    if separator is not None:
        ends = np.cumsum(pc.list_value_length(rows).fill_null(0).to_numpy())
        ids = np.insert(ids, ends, separator)
    if pad is not None:
        ids = np.pad(ids, (0, -len(ids) % size), constant_values=pad)
    count("tokens dropped", len(ids) % size)
    return ids[: len(ids) - len(ids) % size].reshape(-1, size)


def _groups(keys: pa.Table) -> list[np.ndarray]:
    """The numbers of the rows of each distinct key, in the order in which the keys appear."""
    groups: dict[tuple[object, ...], list[int]] = {}
    for row, key in enumerate(zip(*(values.to_pylist() for values in keys.columns), strict=True)):
        groups.setdefault(key, []).append(row)
    return [np.array(rows, np.int64) for rows in groups.values() or [[]]]
