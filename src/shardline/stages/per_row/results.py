"""The results for a shard's distinct rows: gathered in any order, and given in the shard's."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from shardline.config import BatchFormat
from shardline.errors import DataError
from shardline.stages.per_row.retyping import union, widened
from shardline.stages.per_row.typed import Typed, chunked
from shardline.store import Store
from shardline.tables.reading import RowNumbers, take, take_column
from shardline.tables.writer import SHARD_BYTES
from shardline.usercode.batches import reader
from shardline.usercode.results import NO_COLUMN, typed_columns

HELD_BYTES = SHARD_BYTES
WINDOW_BYTES = 8 << 20
ABSENT, UNCHANGED = -1, -2


@dataclass(frozen=True)
class RowTypes:
    """For each row a place in `orders`, and for each of its columns one in `kinds`.

    In place of the latter, a column may be `ABSENT` from a row, or `UNCHANGED` from the input.
    """

    orders: list[tuple[str, ...]]
    kinds: list[pa.DataType]
    order: NDArray[np.integer]
    kind: dict[str, NDArray[np.integer]]


class Results:
    """Rows are numbered as in `table`, the input. Large values wait on disk."""

    def __init__(self, store: Store, table: pa.Table, batch_format: BatchFormat) -> None:
        self._store, self.table, self._format = store, table, batch_format
        rows = len(table)
        self._orders: dict[tuple[str, ...], int] = {}
        self._order = np.full(rows, ABSENT, np.int32)
        self._values: list[pa.ChunkedArray] = []
        self._piece = defaultdict[str, RowNumbers](lambda: np.full(rows, ABSENT))
        self._place = defaultdict[str, RowNumbers](lambda: np.zeros(rows, np.int64))
        self._spilled = self._held_bytes = self._bytes = 0

    def has(self, rows: RowNumbers) -> NDArray[np.bool_]:
        return self._order[rows] != ABSENT

    def add(self, rows: RowNumbers, typed: Typed) -> None:
        for names, some in typed.orders.items():
            self._order[rows[some]] = self._orders.setdefault(names, len(self._orders))
        for name, some, values in typed.pieces:
            if values is None:
                self._piece[name][rows[some]] = UNCHANGED
            else:
                self._hold(name, rows[some], values)
        if self._held_bytes > HELD_BYTES:
            self._spill()

    def types(self, rows: RowNumbers) -> RowTypes:
        kinds = {str(values.type): values.type for values in self._values}
        ids = {text: id_ for id_, text in enumerate(kinds)}
        of_piece = np.array([*(ids[str(v.type)] for v in self._values), UNCHANGED, ABSENT])
        kind = {name: of_piece[pieces[rows]] for name, pieces in self._piece.items()}
        return RowTypes([*self._orders], [*kinds.values()], self._order[rows], kind)

    def tables(self, rows: RowNumbers) -> Iterator[tuple[slice, pa.Table]]:
        """The results at `rows`, some at a time, in the narrowest types that hold them all."""
        orders = list(self._orders)
        names = dict.fromkeys(n for id_ in _in_order(self._order[rows]) for n in orders[id_])
        if not names:
            raise DataError(NO_COLUMN)
        kinds = {name: self._settle(name, rows) for name in names}
        step = max(1, WINDOW_BYTES * int((self._order != ABSENT).sum()) // max(1, self._bytes))
        for start in range(0, len(rows), step):
            window = slice(start, start + step)
            yield window, pa.table({n: self._column(n, rows[window], kinds[n]) for n in names})

    def _hold(self, name: str, rows: RowNumbers, values: pa.ChunkedArray) -> None:
        self._piece[name][rows] = len(self._values)
        self._place[name][rows] = np.arange(len(rows))
        self._values.append(values)
        self._held_bytes += (size := values.nbytes)
        self._bytes += size

    def _settle(self, name: str, rows: RowNumbers) -> pa.DataType | None:
        """A column's type, or None if it is the input's own.

        Beside changed rows, the others count as the values that the function saw: so a None is no
        longer text.
        """
        pieces = self._piece[name]
        if (pieces[rows] == UNCHANGED).all():
            return None
        if len(unchanged := np.flatnonzero(pieces == UNCHANGED)):
            was = take(self.table.select([name]), unchanged)
            values = was[name] if self._format == "arrow" else reader(self._format)(was[name])
            column = typed_columns({name: values}, was, self._format)[name]
            self._hold(name, unchanged, chunked(column))
        kinds = (self._values[id_].type for id_ in _in_order(pieces[rows]) if id_ != ABSENT)
        return union(name, {str(kind): kind for kind in kinds}.values())

    def _column(self, name: str, rows: RowNumbers, kind: pa.DataType | None) -> pa.ChunkedArray:
        if kind is None:
            return take_column(self.table[name], rows)
        chunks, places = [], []
        for id_, some in grouped(self._piece[name][rows]):
            places.append(some)
            if id_ == ABSENT:
                chunks.append(pa.nulls(len(some), kind))
            else:
                values = take_column(self._values[id_], self._place[name][rows[some]])
                chunks += widened(name, values, kind).chunks
        return take_column(pa.chunked_array(chunks, kind), np.argsort(np.concatenate(places)))

    def _spill(self) -> None:
        """A mapping outlives its file's name."""
        fresh = range(self._spilled, len(self._values))
        with self._store.files.scratch() as scratch:
            with scratch.open("wb") as file:
                for id_ in fresh:
                    table = pa.table({"": self._values[id_]})
                    with pa.ipc.new_stream(file, table.schema) as writer:
                        writer.write_table(table)
            with pa.memory_map(str(scratch)) as mapped:
                for id_ in fresh:
                    self._values[id_] = pa.ipc.open_stream(mapped).read_all().column(0)
        self._spilled, self._held_bytes = fresh.stop, 0


def grouped(ids: NDArray[np.integer]) -> Iterator[tuple[int, RowNumbers]]:
    """Each distinct id, with the places that hold it."""
    order = np.argsort(ids, kind="stable")
    for places in np.split(order, np.flatnonzero(np.diff(ids[order])) + 1):
        if len(places):
            yield int(ids[places[0]]), places


def _in_order(ids: NDArray[np.integer]) -> list[int]:
    """The distinct ids, in order of first sight."""
    return ids[np.sort(np.unique(ids, return_index=True)[1])].tolist()
