"""From a stream of tables to shards in the store."""

from collections.abc import Callable, Collection
from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from shardline.formats.arrow import digest_column, digest_table, row_sizes, write_arrow
from shardline.formats.schema import (
    conform,
    is_bytes,
    is_text,
    require_storable,
    schema_to_text,
    unify,
)
from shardline.store import ARROW, Blob, Column, Part, Record, Selection, Shard, Store
from shardline.store.shards import digest_of_columns
from shardline.tables.composing import inherit
from shardline.tables.reading import RowNumbers, read_shard, take_column

SHARD_BYTES = 64 << 20
MEASURED_BYTES = 8 << 20  # small batches are measured together
FEW_CHUNKS = 8  # are measured where they lie
NO_ROW = -1

Cut = Callable[[pa.Table], int]
"""Given the most rows that a shard can hold, how many it gets."""


@dataclass(frozen=True)
class Given:
    """A job's input. A column that comes out as it is here is not stored again."""

    shard: Shard
    table: pa.Table

    @classmethod
    def read(cls, store: Store, shard: Shard) -> "Given":
        return cls(shard, read_shard(store, shard))

    def view(self, name: str, column: pa.ChunkedArray, start: int) -> pa.ChunkedArray | None:
        """The input's own column from `start`, if `column` is just that memory, in slices."""
        own = self.table.column(name) if self.table.schema.get_field_index(name) >= 0 else None
        is_flat = (
            pa.types.is_primitive(column.type) or is_text(column.type) or is_bytes(column.type)
        )
        if own is None or own.num_chunks != 1 or own.type != column.type or not is_flat:
            return None
        addresses, offset = _addresses(own.chunk(0)), own.chunk(0).offset + start
        for chunk in column.chunks:
            if chunk.offset != offset or _addresses(chunk) != addresses:
                return None
            offset += len(chunk)
        return own.slice(start, len(column))

    def digest(self, name: str, rows: RowNumbers | None) -> str:
        known = self.shard.place(name)[1] if rows is None else ""
        return known or digest_column(take_column(self.table[name], rows))


class ShardWriter:
    """Cuts rows into shards of one schema, and holds little more than one shard in memory.

    A shard holds at most `max_rows`, and ends no later than with the row that takes it to
    `SHARD_BYTES`. So the cuts depend on the rows alone and not on how they came in.

    Shards are digested as in format 1, unless `by_column` or that is how `given` was.
    """

    def __init__(
        self,
        store: Store,
        max_rows: int | None = None,
        *,
        cut: Cut = len,
        given: Given | None = None,
        by_column: bool = False,
    ) -> None:
        self._store, self._cut, self._given = store, cut, given
        self._max_rows = max_rows or np.iinfo(np.int64).max
        self._by_column = by_column or bool(given and given.shard.is_digested_by_column)
        self.rows = 0
        self._schema: pa.Schema | None = None
        self._schema_if_empty: pa.Schema | None = None
        self._written: list[tuple[Shard, pa.Schema, RowNumbers]] = []
        self._fresh: list[pa.Table] = []  # of one schema, and not yet measured
        self._fresh_bytes = 0
        self._held: list[pa.Table] = []
        self._sizes: list[RowNumbers] = []
        self._origins: list[RowNumbers] = []

    def write(self, table: pa.Table, origins: RowNumbers | None = None) -> None:
        """`origins` has the row of `given` that each of these rows was made from."""
        if len(table) == 0:
            self._schema_if_empty = table.schema  # its types are guesses, so they bind no rows
            return
        if not self._fresh or table.schema != self._fresh[0].schema:
            require_storable(table.schema)
            self._measure()
            self._schema = unify([self._schema or table.schema, table.schema])
        self._fresh.append(table)
        self.rows += len(table)
        self._origins.append(np.full(len(table), NO_ROW) if origins is None else origins)
        self._fresh_bytes += table.nbytes + len(table)
        if self._fresh_bytes >= MEASURED_BYTES:
            self._measure()

    def finish(self) -> Record:
        self._measure(is_last=True)
        shards = tuple(
            shard if schema == self._schema else self._widened(shard, origins)
            for shard, schema, origins in self._written
        )
        schema = self._schema or self._schema_if_empty or pa.schema([])
        return Record(schema=schema_to_text(schema), shards=shards)

    def _measure(self, *, is_last: bool = False) -> None:
        """Write every shard that is known to be complete."""
        if self._fresh:
            fresh = self._rejoined(pa.concat_tables(self._fresh))
            chunks = max((column.num_chunks for column in fresh.columns), default=0)
            self._held.append(fresh.combine_chunks() if chunks > FEW_CHUNKS else fresh)
            self._sizes.append(row_sizes(self._held[-1]))
            self._fresh, self._fresh_bytes = [], 0
        if not self._held:
            return
        sizes = np.concatenate(self._sizes)
        if not is_last and most_rows(sizes, self._max_rows) == len(sizes):
            return
        table = pa.concat_tables(conform(table, self._schema) for table in self._held)
        origins = np.concatenate(self._origins)
        while len(sizes) and ((most := most_rows(sizes, self._max_rows)) < len(sizes) or is_last):
            count = most if most == len(sizes) else self._cut(table[:most])
            shard = self._add(table[:count], origins[:count])
            self._written.append((shard, self._schema, origins[: count if self._given else 0]))
            table, sizes, origins = table[count:], sizes[count:], origins[count:]
        self._held, self._sizes, self._origins = [table], [sizes], [origins]

    def _rejoined(self, fresh: pa.Table) -> pa.Table:
        """A column that passed through in batches is one piece again, with no copy."""
        start = int(self._origins[-len(self._fresh)][0])
        if self._given is None or start == NO_ROW:
            return fresh
        columns = zip(fresh.schema.names, fresh.columns, strict=True)
        views = [self._given.view(name, column, start) or column for name, column in columns]
        return pa.table(views, schema=fresh.schema)

    def _widened(self, shard: Shard, origins: RowNumbers) -> Shard:
        whole = inherit(shard, self._given.shard) if self._given else shard
        return self._add(conform(read_shard(self._store, whole), self._schema), origins)

    def _add(self, table: pa.Table, origins: RowNumbers) -> Shard:
        copied = [name for name in table.schema.names if table[name].num_chunks > 1]
        table, given, digests = table.combine_chunks(), self._given, {}
        for name, column in zip(table.schema.names, table.columns, strict=True):
            if given and len(column) == len(given.table) and given.view(name, column, 0):
                digests[name] = given.digest(name, None)
            else:
                digests[name] = digest_column(column)
        same, taken = set(), None
        if given and (origins != NO_ROW).all():
            rows = None if np.array_equal(origins, np.arange(len(given.table))) else origins
            shared = digests.keys() & set(given.table.schema.names)
            same = {name for name in shared if digests[name] == given.digest(name, rows)}
            if rows is not None:
                taken = add_selection(self._store, rows, len(given.table))
        own = packed(table.select([name for name in digests if name not in same]), copied)
        names = own.schema.names
        parts = (Part.holding(add_table(self._store, own), names),) if names else ()
        columns = {name: Column(None if name in same else 0, d) for name, d in digests.items()}
        digest = digest_of_columns(columns) if self._by_column else digest_table(table)
        return Shard(parts, digest, len(table), columns=columns, taken=taken)


def most_rows(sizes: RowNumbers, max_rows: int) -> int:
    """How many of the first rows, which have these sizes, one shard can hold."""
    filled = np.cumsum(sizes[:max_rows])
    return min(len(filled), int(np.searchsorted(filled, SHARD_BYTES)) + 1)


def rewrite(store: Store, shard: Shard, schema: pa.Schema) -> Shard:
    """The same rows under a wider schema, for a record: only the widened columns are stored."""
    given = Given.read(store, shard)
    writer = ShardWriter(store, given=given)
    return writer._add(conform(given.table, schema), np.arange(shard.rows))


def add_table(store: Store, table: pa.Table) -> Blob:
    with store.files.scratch() as scratch:
        write_arrow(table, scratch)
        return store.add(scratch, ARROW)


def add_shard(store: Store, table: pa.Table) -> Shard:
    """A small table as one shard."""
    columns = {name: Column(0, digest_column(table[name])) for name in table.schema.names}
    part = Part.holding(add_table(store, table), columns)
    return Shard((part,), digest_of_columns(columns), len(table), columns=columns)


def add_selection(store: Store, rows: RowNumbers, among: int) -> Selection:
    """It takes a bit for each row, unless it repeats rows or changes their order."""
    if (np.diff(rows) > 0).all():
        picks = np.zeros(among, bool)
        picks[rows] = True
        return Selection(add_table(store, pa.table({"rows": picks})))
    return Selection(add_table(store, pa.table({"rows": rows.astype(np.int32)})))


def _addresses(array: pa.Array) -> list[int | None]:
    return [buffer.address if buffer is not None else None for buffer in array.buffers()]


def packed(table: pa.Table, copied: Collection[str] = ()) -> pa.Table:
    """One chunk that starts its own buffers, so that equal rows mostly give equal files.

    The columns that were just `copied` together from several chunks are so already.
    """
    columns = [
        pa.concat_arrays(column.chunks) if column.num_chunks == 1 and name not in copied else column
        for name, column in zip(table.schema.names, table.columns, strict=True)
    ]
    return pa.table(columns, schema=table.schema).combine_chunks()
