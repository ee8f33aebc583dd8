"""What a generator yields, as tables."""

from collections.abc import Iterable, Iterator, Mapping
from typing import Any

import pyarrow as pa

from shardline.errors import DataError
from shardline.usercode.returned import to_arrow
from shardline.usercode.snapshots import snapshot

BATCH_ROWS = 1_000
BATCH_BYTES = 8 << 20

_ADVICE = "Yield a dict for each row, or pyarrow Tables."


def as_tables(items: Any) -> Iterator[pa.Table]:
    """Rows and tables, in their order. A key that a row lacks is null."""
    if not isinstance(items, Iterable) or isinstance(items, Mapping | pa.Table):
        raise DataError(f"it returned {type(items).__name__}. {_ADVICE}")
    rows: list[dict[str, Any]] = []
    size = 0
    for item in items:
        is_table = isinstance(item, pa.Table | pa.RecordBatch)
        if not is_table:
            rows.append(_row(item))
            size += sum(map(_size, item.values()))
        if rows and (is_table or len(rows) == BATCH_ROWS or size >= BATCH_BYTES):
            yield _table(rows)
            rows, size = [], 0
        if is_table:
            yield pa.table(snapshot(item))
    if rows:
        yield _table(rows)


def _row(item: Any) -> dict[str, Any]:
    if not isinstance(item, Mapping) or not item:
        what = "an empty dict" if isinstance(item, Mapping) else type(item).__name__
        raise DataError(f"it yielded {what}. {_ADVICE}")
    return {name: snapshot(value) for name, value in item.items()}


def _size(value: Any) -> int:
    if hasattr(value, "getbands"):  # an image
        return value.width * value.height * len(value.getbands())
    return len(value) if isinstance(value, bytes | str | list) else getattr(value, "nbytes", 8)


def _table(rows: list[dict[str, Any]]) -> pa.Table:
    names = dict.fromkeys(name for row in rows for name in row)
    for name in names:
        if not isinstance(name, str):
            raise DataError(f"a column is named {name!r}. Name columns with text.")
    return pa.table({name: to_arrow(name, [row.get(name) for row in rows], None) for name in names})
