"""From a stream of tables to shards in the store."""

from typing import Any

import numpy as np
import pyarrow as pa

from shardline.formats.arrow import digest_table, read_arrow, row_sizes, write_arrow
from shardline.formats.schema import conform, schema_to_text, unify
from shardline.formats.values import decode_value
from shardline.store import Blob, Record, Shard, Store

SHARD_BYTES = 64 << 20


class ShardWriter:
    """Cuts rows into shards of one schema, and holds no more than one shard in memory.

    A shard ends at `max_rows`, or with the row that takes it to `SHARD_BYTES`. So the cuts depend
    on the rows alone and not on how they came in, and rows added at the end move none of them.
    """

    def __init__(self, store: Store, max_rows: int | None = None) -> None:
        self._store = store
        self._max_rows = max_rows or np.iinfo(np.int64).max
        self._schema: pa.Schema | None = None
        self._schema_if_empty: pa.Schema | None = None
        self._written: list[tuple[Shard, pa.Schema]] = []
        self._held: list[pa.Table] = []
        self._rows = self._bytes = 0

    def write(self, table: pa.Table) -> None:
        if len(table) == 0:
            self._schema_if_empty = table.schema  # its types are guesses, so they bind no rows
            return
        self._schema = unify([self._schema or table.schema, table.schema])
        sizes = row_sizes(table)
        while len(table):
            filled = self._bytes + np.cumsum(sizes[: self._max_rows - self._rows])
            count = min(len(filled), int(np.searchsorted(filled, SHARD_BYTES)) + 1)
            self._held.append(table.slice(0, count))
            self._rows, self._bytes = self._rows + count, int(filled[count - 1])
            table, sizes = table.slice(count), sizes[count:]
            if self._rows == self._max_rows or self._bytes >= SHARD_BYTES:
                self._flush()

    def finish(self) -> Record:
        self._flush()
        shards = tuple(
            shard if schema == self._schema else rewrite(self._store, shard, self._schema)
            for shard, schema in self._written
        )
        schema = self._schema or self._schema_if_empty or pa.schema([])
        return Record(schema=schema_to_text(schema), shards=shards)

    def _flush(self) -> None:
        if self._held:
            table = pa.concat_tables(conform(table, self._schema) for table in self._held)
            self._held, self._rows, self._bytes = [], 0, 0
            self._written.append((_add(self._store, table), self._schema))


def read_shard(store: Store, shard: Shard) -> pa.Table:
    return read_arrow(store.checked(shard.blob))


def read_value(store: Store, blob: Blob) -> Any:
    return decode_value(store.checked(blob).read_bytes())


def rewrite(store: Store, shard: Shard, schema: pa.Schema) -> Shard:
    """The same rows under a wider schema."""
    return _add(store, conform(read_shard(store, shard), schema))


def _add(store: Store, table: pa.Table) -> Shard:
    table = table.combine_chunks()
    with store.files.scratch() as scratch:
        write_arrow(table, scratch)
        return Shard(store.add(scratch, ".arrow"), digest_table(table), len(table))
