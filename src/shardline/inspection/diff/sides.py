"""What has to be read of two versions, and the types under which their values can be compared."""

from collections import Counter
from collections.abc import Callable, Hashable, Mapping, Sequence
from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from shardline.errors import DataError
from shardline.formats.portable import portable_schema, portable_table
from shardline.formats.schema import conform, unify
from shardline.store import Manifest, Shard, Store
from shardline.tables import read_shard, schema_of


@dataclass(frozen=True)
class Side:
    """The shards of one version that the other lacks, and the `columns` that both versions have.

    `retyped` has the type that holds both versions of a column, or None if there is none.
    """

    store: Store
    shards: Sequence[Shard]
    columns: list[str]
    retyped: Mapping[str, pa.DataType | None]
    is_new: bool

    def comparable(self, table: pa.Table) -> pa.Table:
        """The shared columns of these rows, in types under which both sides can be compared."""
        table = table.select(self.columns)
        for name, kind in self.retyped.items():
            if kind is None:  # only nulls are alike
                nulls = table[name].is_null().to_numpy()
                column = pa.array(np.full(len(table), self.is_new), mask=nulls)
            else:
                column = _widened(table.select([name]), kind)
            table = table.set_column(self.columns.index(name), name, column)
        return table


def sides_of(store: Store, old: Manifest, new: Manifest) -> tuple[Side, Side]:
    was, now = schema_of(old), schema_of(new)
    columns = [name for name in now.names if name in was.names]

    def by_columns(shard: Shard) -> Hashable:
        return shard.only(columns).digest if columns and shard.has_digests else shard.digest

    before, after = list(old.shards), list(new.shards)
    for identity in (lambda shard: shard.digest, by_columns):
        before, after = _less(before, after, identity), _less(after, before, identity)
    retyped = {
        name: _common_type(store, [*before, *after], was.field(name), now.field(name))
        for name in columns
        if was.field(name).type != now.field(name).type
    }
    return Side(store, before, columns, retyped, False), Side(store, after, columns, retyped, True)


def _less(
    shards: Sequence[Shard], others: Sequence[Shard], identity: Callable[[Shard], Hashable]
) -> list[Shard]:
    """`shards`, less one equal shard for each of `others`."""
    twins = Counter(map(identity, others))
    left = []
    for shard in shards:
        twins[own := identity(shard)] -= 1
        if twins[own] < 0:
            left.append(shard)
    return left


def _common_type(
    store: Store, shards: Sequence[Shard], was: pa.Field, now: pa.Field
) -> pa.DataType | None:
    try:
        [kind] = unify(portable_schema(pa.schema([field])) for field in (was, now)).types
        for shard in shards:  # a large integer, for one, has no float
            _widened(read_shard(store, shard, [now.name]), kind)
    except DataError:
        return None
    return kind


def _widened(column: pa.Table, kind: pa.DataType) -> pa.ChunkedArray:
    return conform(portable_table(column), pa.schema({column.schema.names[0]: kind}))[0]
