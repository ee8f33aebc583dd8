"""A result's ledger: its rows' hashes in sorted order, each with its place and its own types."""

import json
from collections.abc import Iterator
from contextlib import suppress

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from shardline.errors import StoreError
from shardline.formats.arrow import one_array
from shardline.formats.schema import schema_from_text, schema_to_text
from shardline.stages.per_row.results import (
    ABSENT,
    UNCHANGED,
    WINDOW_BYTES,
    Results,
    RowTypes,
    grouped,
)
from shardline.stages.per_row.retyping import narrowed
from shardline.stages.per_row.typed import Piece, Typed, chunked
from shardline.store import WARNINGS, Blob, Record, Shard, Store
from shardline.tables.exchange import search
from shardline.tables.hashing import Hashes
from shardline.tables.reading import RowNumbers, read_blob, take_column
from shardline.tables.writer import add_table
from shardline.warning import warn

LEDGER = "row hashes"
"""Its name under a record's `files`."""


def write_ledger(store: Store, hashes: Hashes, places: RowNumbers, types: RowTypes) -> Blob:
    """`places` are among the rows of the record's shards."""
    order = np.argsort(hashes[:, 0])
    numbers = [places, types.order, *types.kind.values()]
    columns = [hashes[order, 0], hashes[order, 1], *(_small(each[order]) for each in numbers)]
    names = ["high", "low", "place", "order", *(f"type of {name}" for name in types.kind)]
    kinds = schema_to_text(pa.schema(("", kind) for kind in types.kinds))
    about = {"orders": json.dumps(types.orders), "kinds": kinds}
    return add_table(store, pa.table(columns, names=names, metadata=about))


def reuse(store: Store, record: Record, hashes: Hashes, rows: RowNumbers, into: Results) -> None:
    """Add what `record` has for these rows of the input. What cannot be read stays to be run."""
    with suppress(StoreError, pa.ArrowException):
        ledger = read_blob(store, record.files[LEDGER])
        found, entries = search(ledger["high"].to_numpy(), hashes[rows, 0])
        is_equal = ledger["low"].to_numpy()[entries] == hashes[rows[found], 1]
        rows, entries = rows[found[is_equal]], entries[is_equal]
        places = ledger["place"].to_numpy()[entries].astype(np.int64)
        for shard, some, own in _by_shard(record, places):
            stored = read_blob(store, shard.blob) if shard.parts else pa.table({})
            types = _types(ledger, entries[some])
            into.add(rows[some], _typed(stored, own, into.table, rows[some], types))
            for text in record.facts.get(WARNINGS, ()):
                warn(text)


def _by_shard(record: Record, places: RowNumbers) -> Iterator[tuple[Shard, RowNumbers, RowNumbers]]:
    """A shard, a few of `places` that lie in it, and their rows there."""
    starts = np.cumsum([0, *(shard.rows for shard in record.shards)])
    for number, some in grouped(np.searchsorted(starts, places, "right") - 1):
        shard = record.shards[number]
        ordered = some[np.argsort(places[some])]
        for few in np.array_split(
            ordered, 1 + len(some) * shard.size // shard.rows // WINDOW_BYTES
        ):
            yield shard, few, places[few] - starts[number]


def _types(ledger: pa.Table, entries: RowNumbers) -> RowTypes:
    about = ledger.schema.metadata
    orders = list(map(tuple, json.loads(about[b"orders"])))
    names = {name for order in orders for name in order}
    return RowTypes(
        orders,
        schema_from_text(about[b"kinds"].decode()).types,
        ledger["order"].to_numpy()[entries],
        {name: ledger[f"type of {name}"].to_numpy()[entries] for name in names},
    )


def _typed(
    stored: pa.Table, places: RowNumbers, given: pa.Table, rows: RowNumbers, types: RowTypes
) -> Typed:
    """A column that was not stored came out as it went in, and equal hashes went in equal."""
    pieces = []
    for name, kinds in types.kind.items():
        table, at = (stored, places) if name in stored.schema.names else (given, rows)
        for id_, some in grouped(kinds):
            if id_ == UNCHANGED:
                pieces.append(Piece(name, some, None))
            elif id_ != ABSENT:
                array = one_array(take_column(table[name], at[some]))
                pieces.append(Piece(name, some, chunked(narrowed(array, types.kinds[id_]))))
    return Typed({types.orders[id_]: some for id_, some in grouped(types.order)}, pieces)


def _small(numbers: NDArray[np.integer]) -> NDArray[np.integer]:
    return numbers.astype(np.min_scalar_type(-1 - int(numbers.max(initial=0))))
