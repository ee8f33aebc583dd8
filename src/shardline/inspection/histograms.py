"""A histogram for each column, from a sample whose size does not grow with the data."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from shardline.formats.arrow import one_array, plain
from shardline.formats.display.samples import CHARACTERS
from shardline.formats.schema import is_bytes, is_list, is_text
from shardline.inspection.bins import Bin, by_length, by_range, by_value
from shardline.store import Shard, Store
from shardline.tables.reading import RowNumbers, read_parts

COLUMNS = 40
SHARDS = 16
BYTES = 256 << 20
ROWS = 50_000
FEW = 20
BAR = 20


@dataclass(frozen=True)
class Histogram:
    """`by` is None for a column with no values, or with none that can be ordered or measured."""

    by: Literal["value", "range", "length"] | None
    bins: list[Bin]
    nulls: int

    def lines(self, show: Callable[[Any], str]) -> list[tuple[str, int, str]]:
        """The label, the rows and the bar of each bin, and of the nulls. `show` quotes a value."""
        counts = [
            (show(b.low) if b.low == b.high else f"{show(b.low)} to {show(b.high)}", b.rows)
            for b in self.bins
        ]
        counts += [("null", self.nulls)] if self.nulls or not self.bins else []
        most = max(1, *(rows for _, rows in counts))
        return [(label, rows, "█" * -(-BAR * rows // most)) for label, rows in counts]


@dataclass(frozen=True)
class Histograms:
    """They count `rows` rows, taken from `shards` shards."""

    rows: int
    shards: int
    columns: dict[str, Histogram]


def histograms_of(store: Store, shards: Sequence[Shard], names: Sequence[str]) -> Histograms:
    """Histograms of the first `COLUMNS` columns. The same shards always give the same sample."""
    samples: dict[str, list[_Sample]] = {name: [] for name in names[:COLUMNS]}
    chosen = _spread([shard for shard in shards if shard.rows], list(samples))
    total, rng = sum(shard.rows for shard in chosen), np.random.default_rng(0)
    sizes = [min(shard.rows, max(1, shard.rows * ROWS // total)) for shard in chosen]
    for shard, size in zip(chosen, sizes, strict=True):
        rows = np.sort(rng.choice(shard.rows, size, replace=False))
        for table, picks in read_parts(store, shard, samples):
            for name, column in zip(table.schema.names, table.columns, strict=True):
                samples[name].append(_sample(column, rows if picks is None else picks[rows]))
    columns = {name: _histogram(own) for name, own in samples.items() if own}
    return Histograms(sum(sizes), len(chosen), columns)


def _spread(shards: Sequence[Shard], names: Sequence[str]) -> list[Shard]:
    """Shards spread evenly from first to last: one, or as many as `SHARDS` and `BYTES` allow."""
    chosen: list[Shard] = []
    for count in range(min(SHARDS, len(shards)), 0, -1):
        chosen = [shards[place] for place in np.linspace(0, len(shards) - 1, count, dtype=int)]
        blobs = {shard.place(name)[0].blob for shard in chosen for name in names}
        if sum(blob.size for blob in blobs) <= BYTES:
            break
    return chosen


@dataclass(frozen=True)
class _Sample:
    """What is kept of one shard's sample of a column. Long values leave only their lengths."""

    nulls: int
    values: pa.Array | None
    lengths: pa.Array | None


def _sample(column: pa.ChunkedArray, rows: RowNumbers) -> _Sample:
    array = one_array(column)
    if pa.types.is_string_view(array.type):
        array = array.cast(pa.large_string())
    if pa.types.is_dictionary(array.type):  # whose values may be far larger than its file
        array, rows = array.dictionary, array.indices.take(rows)
    array = plain(array)
    kind, values, lengths = array.type, None, None
    if is_text(kind):
        lengths = pc.utf8_length(array).take(rows).drop_null()
        if (pc.max(lengths).as_py() or 0) <= CHARACTERS:
            values = array.take(rows).drop_null()
    elif is_list(kind) or pa.types.is_fixed_size_list(kind):
        lengths = pc.list_value_length(array).take(rows).drop_null()
    elif is_bytes(kind) or pa.types.is_fixed_size_binary(kind):
        lengths = pc.binary_length(array).take(rows).drop_null()
    elif ordered := _ordered_type(kind):
        values = array.take(rows).drop_null().cast(ordered, safe=False)
    return _Sample(len(rows) - array.is_valid().take(rows).true_count, values, lengths)


def _ordered_type(kind: pa.DataType) -> pa.DataType | None:
    types = pa.types
    if types.is_decimal(kind) or types.is_float16(kind):
        return pa.float64()
    if types.is_date(kind):
        return pa.date32()
    if types.is_timestamp(kind):
        return pa.timestamp(kind.unit, kind.tz and "UTC")
    others = types.is_boolean, types.is_integer, types.is_floating, types.is_time, types.is_duration
    return kind if any(is_kind(kind) for is_kind in others) else None


def _histogram(samples: Sequence[_Sample]) -> Histogram:
    nulls = sum(sample.nulls for sample in samples)
    values = _joined([sample.values for sample in samples])
    lengths = _joined([sample.lengths for sample in samples])
    if values is not None and len(values.unique()) <= FEW:
        return Histogram("value", by_value(values), nulls)
    if lengths is not None:
        is_few = len(lengths.unique()) <= FEW
        return Histogram("length", (by_value if is_few else by_length)(lengths), nulls)
    if values is not None:
        return Histogram("range", by_range(values), nulls)
    return Histogram(None, [], nulls)


def _joined(arrays: Sequence[pa.Array | None]) -> pa.ChunkedArray | None:
    is_whole = all(array is not None for array in arrays)
    return joined if is_whole and len(joined := pa.chunked_array(arrays)) else None
