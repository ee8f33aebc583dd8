"""The rows that a stage dropped, with why, and with what each of them matched."""

import pyarrow as pa

from shardline.formats.schema import empty_table
from shardline.store import REASON, Output, Store
from shardline.tables.reading import read_first, read_rows, schema_of

REASON_COLUMN, MATCHED_ROW, MATCHED = "_reason", "_matched_row", "_matched"


def read_dropped(store: Store, output: Output, most: int | None = None) -> pa.Table:
    """All of them, or the first few. `MATCHED_ROW` counts from 0, and `MATCHED` is that row."""
    none = empty_table(schema_of(output))
    table = pa.concat_tables([*read_first(store, output.dropped, most)] or [none])
    added = {REASON_COLUMN: pa.repeat(output.facts.get(REASON, ""), len(table))}
    if output.matches:
        rows = pa.concat_tables(read_first(store, output.matches, most))[MATCHED_ROW]
        matched = read_rows(store, output.matched, rows.to_numpy())
        added |= {MATCHED_ROW: rows, MATCHED: matched.to_struct_array()}
    names = [f"{name}_" if name in added else name for name in table.schema.names]
    return pa.table([*table.columns, *added.values()], [*names, *added])
