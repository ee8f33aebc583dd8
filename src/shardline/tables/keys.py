"""Key columns, which are equal or not as they are in SQL."""

import pyarrow as pa

from shardline.tables.hashing import Hashes, hash_rows


def hash_keys(keys: pa.Table) -> Hashes:
    """As `hash_rows`, but 0.0 is -0.0, and every NaN is the same."""
    return hash_rows(pa.table(list(map(_comparable, keys.columns)), keys.schema.names))


def _comparable(column: pa.ChunkedArray) -> pa.ChunkedArray:
    if not pa.types.is_floating(column.type):
        return column
    import pyarrow.compute as pc

    wide = pc.add(column.cast(pa.float64()), 0.0)
    return pc.if_else(pc.is_nan(wide), float("nan"), wide)
