"""From a shard's blobs to its rows. Every blob is checked when a process first reads it."""

from collections.abc import Iterable, Iterator, Sequence
from typing import Any

import numpy as np
import numpy.typing as npt
import pyarrow as pa

from shardline.formats.arrays import take_rows
from shardline.formats.arrow import one_array, read_arrow
from shardline.formats.schema import schema_from_text
from shardline.formats.values import decode_value
from shardline.store import Blob, Output, Part, Selection, Shard, Store

RowNumbers = npt.NDArray[np.int64]


def schema_of(output: Output) -> pa.Schema:
    return schema_from_text(output.schema or "")


def read_shard(store: Store, shard: Shard, names: Iterable[str] | None = None) -> pa.Table:
    """Its columns, or some of them. They are mapped, but for those under a selection."""
    return _read(store, shard, names, None)


def _read(
    store: Store, shard: Shard, names: Iterable[str] | None, rows: RowNumbers | None
) -> pa.Table:
    if not shard.columns:
        table = take(read_blob(store, shard.blob), rows)
        return table if names is None else table.select(list(names))
    wanted = list(shard.columns if names is None else names)
    columns: dict[str, pa.ChunkedArray] = {}
    for table, picks in read_parts(store, shard, wanted):
        if rows is not None:
            picks = rows if picks is None else picks[rows]
        columns.update(zip(table.schema.names, take(table, picks).columns, strict=True))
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


def read_rows(store: Store, shards: Sequence[Shard], rows: RowNumbers) -> pa.Table:
    """At least one row, by their numbers through all of `shards`. Only those rows are copied."""
    wanted, places = np.unique(rows, return_inverse=True)
    starts = np.cumsum([0, *(shard.rows for shard in shards)])
    found = (_read(store, shards[shard], None, own) for shard, own in by_shard(starts, wanted))
    return take_rows(pa.concat_tables(found), places)


def read_first(store: Store, shards: Iterable[Shard], most: int | None) -> Iterator[pa.Table]:
    """A table for each shard, until they hold `most` rows. With None, it reads all rows."""
    for shard in shards:
        yield read_shard(store, shard)[:most]
        if most is not None and (most := most - shard.rows) <= 0:
            break


def by_shard(starts: RowNumbers, rows: RowNumbers) -> Iterator[tuple[int, RowNumbers]]:
    """Each shard that holds some of the ordered `rows`, with their numbers within it."""
    bounds = np.searchsorted(rows, starts)
    for shard in np.flatnonzero(np.diff(bounds)).tolist():
        yield shard, rows[bounds[shard] : bounds[shard + 1]] - starts[shard]


def read_blob(store: Store, blob: Blob) -> pa.Table:
    return read_arrow(store.checked(blob))


def read_value(store: Store, blob: Blob) -> Any:
    return decode_value(store.checked(blob).read_bytes())


def row_numbers(store: Store, selections: Sequence[Selection]) -> RowNumbers | None:
    """The rows of a blob that its selections leave. None stands for all."""
    rows = None
    for selection in selections:
        picks = _picks(one_array(read_blob(store, selection.blob).column(0)), selection.inverted)
        rows = picks if rows is None else rows[picks]
    return rows


def _picks(stored: pa.Array, inverted: bool) -> RowNumbers:
    """Read from the buffer, since `to_numpy` would make the first batch wait to import pandas."""
    if not pa.types.is_boolean(stored.type):
        return np.from_dlpack(stored).astype(np.int64)
    bits = np.frombuffer(stored.buffers()[1] or b"", np.uint8)
    return np.flatnonzero(np.unpackbits(bits, count=len(stored), bitorder="little") != inverted)


def take(table: pa.Table, rows: RowNumbers | None) -> pa.Table:
    if rows is None:
        return table
    if len(rows) and rows[-1] - rows[0] == len(rows) - 1 and (np.diff(rows) == 1).all():
        return table.slice(rows[0], len(rows))
    return take_rows(table, rows)


def take_column(column: pa.Array | pa.ChunkedArray, rows: RowNumbers | None) -> pa.ChunkedArray:
    return take(pa.table({"": column}), rows).column(0)
