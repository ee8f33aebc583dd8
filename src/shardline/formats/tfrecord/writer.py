"""Tables into records, a column at a time."""

import os
import uuid
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
import pyarrow as pa

from shardline.errors import DataError
from shardline.formats.tfrecord.columns import Column, Indices, flatten, strings_of, ticks_of
from shardline.formats.tfrecord.features import MAX_RECORD_BYTES, Feature, Kind, features_of

if TYPE_CHECKING:
    from shardline.formats.tfrecord.kernels.encoding import Entries

BATCH_ROWS = 32_768
CHUNK_BYTES = 8 << 20
"""A chunk is at most this long, unless it is a single record."""

# The most that can surround a record, a feature (beside its name), and that a number can take.
_RECORD_BOUND, _FEATURE_BOUND, _VALUE_BOUND = 22, 30, 10


def write_tfrecord(
    table: pa.Table, path: str | os.PathLike[str], *, round_floats: bool = False
) -> None:
    """Write one `tf.train.Example` per row. `path` gets the whole file, or is left as it was.

    A value that would change is a DataError. With `round_floats`, float64 is rounded to float32.

        write_tfrecord(pa.table({"ids": [[101, 7592], [101]], "label": [3, 0]}), "a.tfrecord")
    """
    chunks = encode(table, round_floats=round_floats)
    partial = Path(path).with_name(f".{uuid.uuid4().hex}.partial")
    try:
        with partial.open("xb") as file:
            file.writelines(chunks)
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)


def encode(table: pa.Table, *, round_floats: bool = False) -> Iterator[memoryview]:
    """The bytes of a TFRecord file, in chunks of whole records.

    Equal rows give equal bytes, however they lie in memory. Every value is checked by this call
    itself, so a DataError comes before the first chunk.
    """
    features = features_of(table.schema)
    slices = list(_checked_slices(table, features, round_floats))
    return (_records(features, rows) for rows in slices)


def _checked_slices(
    table: pa.Table, features: list[Feature], round_floats: bool
) -> Iterator[pa.RecordBatch]:
    """`table` in slices that each make one chunk, and whose values can all be written."""
    first_row = 0
    for batch in filter(len, table.to_batches(BATCH_ROWS)):
        columns = [flatten(array) for array in batch.columns]
        for feature, column in zip(features, columns, strict=True):
            if loss := _first_loss(column.values, round_floats):
                index, problem = loss
                row = first_row + column.row_of(index) + 1
                raise DataError(f"column {feature.name!r}, row {row:,}: {problem}")
        bounds = _size_bounds(features, columns, len(batch))
        start = 0
        while start < len(batch):
            stop = max(int(bounds.searchsorted(bounds[start] + CHUNK_BYTES)) - 1, start + 1)
            if bounds[stop] - bounds[start] > MAX_RECORD_BYTES:
                raise DataError(
                    f"row {first_row + stop:,} could pass the 2 GiB that one tf.train.Example "
                    "holds. Split it into several rows."
                )
            yield batch.slice(start, stop - start)
            start = stop
        first_row += len(batch)


def _first_loss(values: pa.Array, round_floats: bool) -> tuple[int, str] | None:
    """The first of `values` that a record would not keep, and what to do about it."""
    if values.null_count:
        return int(values.is_null().to_numpy(zero_copy_only=False).argmax()), (
            "a list holds a null, which TFRecord cannot keep. Fill it in or drop it."
        )
    if values.type == pa.uint64() and (lost := values.to_numpy() >= 2**63).any():
        index = int(lost.argmax())
        return index, f"{values[index]} is too large for TFRecord's int64. Cast it to string."
    if values.type == pa.float64():
        exact = values.to_numpy()
        with np.errstate(all="ignore"):
            rounded = exact.astype(np.float32)
        if (lost := np.isinf(rounded) & np.isfinite(exact)).any():
            index = int(lost.argmax())
            return index, (
                f"{values[index]} is too large for TFRecord's float32. Scale it down, or cast it "
                "to string."
            )
        if not round_floats and (lost := (rounded != exact) & ~np.isnan(exact)).any():
            index = int(lost.argmax())
            return index, (
                f"TFRecord holds float32, in which the float64 {values[index]} would become "
                f"{float(rounded[index])}. Cast the column to float32, or allow the rounding: "
                "`round_floats=True` in Python, `export: [{format: tfrecord, round_floats: true}]` "
                "in a config."
            )
    return None


def _size_bounds(features: list[Feature], columns: list[Column], rows: int) -> Indices:
    """Where each record would start, and the last end, if all took the most room they can."""
    fixed = _RECORD_BOUND + sum(len(each.name.encode()) + _FEATURE_BOUND for each in features)
    bounds = np.arange(rows + 1, dtype=np.int64) * fixed
    for feature, column in zip(features, columns, strict=True):
        if feature.raw:
            bounds += column.offsets
        elif feature.kind is Kind.FLOAT_LIST:
            bounds += column.offsets * 4
        else:
            bounds += column.offsets * _VALUE_BOUND
            if feature.kind is Kind.BYTES_LIST:
                starts, _ = strings_of(column.values)
                bounds += starts[column.offsets] - starts[0]
    return bounds


def _records(features: list[Feature], rows: pa.RecordBatch) -> memoryview:
    from shardline.formats.tfrecord.kernels.encoding import records

    columns = zip(features, rows.columns, strict=True)
    return records([_entries(each, flatten(array)) for each, array in columns], len(rows)).data


def _entries(feature: Feature, column: Column) -> "Entries":
    from shardline.formats.tfrecord.kernels.encoding import Entries, pack_varints

    key, values = np.frombuffer(feature.name.encode(), np.uint8), column.values
    if feature.raw:
        starts, data = column.offsets, values.to_numpy()
    elif feature.kind is Kind.FLOAT_LIST:
        starts, data = column.offsets * 4, values.cast(pa.float32()).to_numpy().view(np.uint8)
    elif feature.kind is Kind.INT64_LIST:
        starts, data = pack_varints(column.offsets, _integers(values).to_numpy())
    else:
        starts, data = strings_of(values)
        return Entries(key, feature.kind.value, 0, column.present, column.offsets, starts, data)
    one_each = np.arange(len(starts), dtype=np.int64)
    return Entries(key, feature.kind.value, 1, column.present, one_each, starts, data)


def _integers(values: pa.Array) -> pa.Array:
    """As int32 or int64, since each further type would cost a second of compiling."""
    if pa.types.is_temporal(values.type):
        return values.view(ticks_of(values.type))
    is_narrow = values.type == pa.int32() or values.type.bit_width < 32
    return values.cast(pa.int32() if is_narrow else pa.int64())
