"""From a shard's blobs to its rows. Every blob is checked when a process first reads it."""

from collections.abc import Iterable, Iterator, Sequence
from typing import Any

import numpy as np
import numpy.typing as npt
import pyarrow as pa

from shardline.formats.arrays import selectable_table
from shardline.formats.arrow import read_arrow
from shardline.formats.values import decode_value
from shardline.store import REASON, Blob, Output, Part, Selection, Shard, Store

REASON_COLUMN = "_reason"

RowNumbers = npt.NDArray[np.int64]


def read_shard(store: Store, shard: Shard, names: Iterable[str] | None = None) -> pa.Table:
    """Its columns, or some of them. They are mapped, but for those under a selection."""
    if not shard.columns:
        table = read_blob(store, shard.blob)
        return table if names is None else table.select(list(names))
    wanted = list(shard.columns if names is None else names)
    columns: dict[str, pa.ChunkedArray] = {}
    for table, rows in read_parts(store, shard, wanted):
        columns.update(zip(table.schema.names, take(table, rows).columns, strict=True))
    return pa.table({name: columns[name] for name in wanted})


def read_parts(
    store: Store, shard: Shard, names: Iterable[str]
) -> list[tuple[pa.Table, RowNumbers | None]]:
    """These columns as they lie in their blobs, with the rows of each that are the shard's."""
    held: dict[Part, list[str]] = {}
    for name in names:
        held.setdefault(shard.place(name)[0], []).append(name)
    rows = {each: row_numbers(store, each) for each in {part.selections for part in held}}
    return [
        (read_blob(store, part.blob).select(own), rows[part.selections])
        for part, own in held.items()
    ]


def read_dropped(store: Store, output: Output) -> Iterator[pa.Table]:
    """The rows that a stage dropped, each with its reason."""
    for shard in output.dropped:
        table = read_shard(store, shard)
        others = table.select([name for name in table.schema.names if name != REASON_COLUMN])
        yield others.append_column(REASON_COLUMN, pa.repeat(output.facts[REASON], len(table)))


def read_blob(store: Store, blob: Blob) -> pa.Table:
    return read_arrow(store.checked(blob))


def read_value(store: Store, blob: Blob) -> Any:
    return decode_value(store.checked(blob).read_bytes())


def row_numbers(store: Store, selections: Sequence[Selection]) -> RowNumbers | None:
    """The rows of a blob that its selections leave. None stands for all."""
    rows = None
    for selection in selections:
        picks = read_blob(store, selection.blob).column(0).to_numpy()
        if picks.dtype == bool:
            picks = np.flatnonzero(picks != selection.inverted)
        rows = picks.astype(np.int64, copy=False) if rows is None else rows[picks]
    return rows


def take(table: pa.Table, rows: RowNumbers | None) -> pa.Table:
    if rows is None:
        return table
    if len(rows) and rows[-1] - rows[0] == len(rows) - 1 and (np.diff(rows) == 1).all():
        return table.slice(rows[0], len(rows))
    return selectable_table(table).take(rows)
