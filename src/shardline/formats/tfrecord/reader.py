"""TFRecord files into tables, a block of records at a time."""

import bisect
from collections.abc import Iterator
from typing import Any, BinaryIO

import numpy as np
import pyarrow as pa

from shardline.errors import DataError
from shardline.formats.tfrecord.columns import Column, nest, strings_of
from shardline.formats.tfrecord.examples import RecordError, Spans, other_kind, parse, refuse_any
from shardline.formats.tfrecord.features import (
    MAX_FEATURES,
    MAX_RECORD_BYTES,
    Feature,
    Kind,
    described_schema,
    features_of,
)
from shardline.formats.tfrecord.kernels.framing import FOOTER, HEADER, unseal

BLOCK_BYTES = 4 << 20
BLOCK_ROWS = 8192

_DAMAGED = "Copy or write the file again."
_FOREIGN = "The file is damaged, compressed or not TFRecord. If it is compressed, unpack it first."
_LISTS = {
    None: pa.null(),
    Kind.BYTES_LIST: pa.list_(pa.binary()),
    Kind.FLOAT_LIST: pa.list_(pa.float32()),
    Kind.INT64_LIST: pa.list_(pa.int64()),
}


def read_tables(
    file: BinaryIO, name: str, description: dict[str, Any] | None
) -> Iterator[pa.Table]:
    schema = None if description is None else described_schema(description, name)
    kinds: dict[str, Kind | None] = {}
    done = 0
    try:
        for records in _blocks(file):
            yield _as_lists(records, kinds) if schema is None else _as_described(records, schema)
            done += len(records.rows)
    except RecordError as error:
        raise DataError(f"{name}, record {done + error.row + 1:,}: {error}") from None


def _blocks(file: BinaryIO) -> Iterator[Spans]:
    """Runs of whole records whose checksums hold. Their bounds depend on the file's bytes alone."""
    data = np.empty(0, np.uint8)
    wanted, at_start = BLOCK_BYTES, True
    while True:
        parts, held = [data.data], len(data)
        while held < wanted and (part := file.read(min(wanted - held, BLOCK_BYTES))):
            parts.append(memoryview(part))
            held += len(part)
        if not held:
            return
        data = np.frombuffer(b"".join(parts), np.uint8)
        while True:
            starts, ends = np.empty((2, BLOCK_ROWS), np.int64)
            count, next_length = unseal(data, starts, ends)
            if not count:
                break
            yield Spans(data, np.arange(count), starts[:count], ends[:count])
            data, at_start = data[ends[count - 1] + FOOTER :], False
        if next_length < 0:
            raise RecordError(0, f"its checksum is wrong. {_FOREIGN if at_start else _DAMAGED}")
        if next_length > MAX_RECORD_BYTES:
            raise RecordError(0, "it is longer than the 2 GiB that a tf.train.Example holds.")
        if held < wanted and len(data):
            raise RecordError(0, f"the file ends inside it. {_DAMAGED}")
        wanted = max(BLOCK_BYTES, HEADER + next_length + FOOTER)


def _as_lists(records: Spans, kinds: dict[str, Kind | None]) -> pa.Table:
    """Every feature as a list. `kinds` carries the features seen so far from block to block."""
    rows, arrays = len(records.rows), {}
    for name, kind, column in parse(records):
        known = kinds[name] = kinds.get(name) or kind
        if len(kinds) > MAX_FEATURES:
            raise RecordError(
                column.present.argmax(),
                f"the file has more than {MAX_FEATURES:,} features. Join them into lists.",
            )
        if kind and known:
            _check_kind(name, column, kind, known)
            arrays[name] = nest(column, _LISTS[kind], 1)
    for name in kinds.keys() - arrays.keys():
        arrays[name] = pa.nulls(rows, _LISTS[kinds[name]])
    return _table({name: arrays[name] for name in kinds}, rows)


def _as_described(records: Spans, schema: pa.Schema) -> pa.Table:
    features = {feature.name: feature for feature in features_of(schema)}
    rows, columns = len(records.rows), {}
    for name, kind, column in parse(records):
        if name not in features:
            raise RecordError(
                column.present.argmax(),
                f"feature {name!r} is not in the description. Use the one written with this file.",
            )
        if kind:
            _check_kind(name, column, kind, features[name].kind)
            columns[name] = column
    absent = Column.of_nulls(rows)
    arrays = {
        field.name: _restore(features[field.name], columns.get(field.name, absent), field.type)
        for field in schema
    }
    return _table(arrays, rows)


def _check_kind(name: str, column: Column, kind: Kind, expected: Kind) -> None:
    if kind != expected:
        raise RecordError(column.present.argmax(), other_kind(name, expected))


def _restore(feature: Feature, column: Column, kind: pa.DataType) -> pa.Array:
    """The column as `kind`, or else an error for the first record that does not fit."""
    rows = np.arange(len(column.present))
    misfit = (
        f"feature {feature.name!r} does not fit the type {kind}. "
        "Use the description written with this file."
    )
    if feature.raw:
        refuse_any(np.diff(column.offsets) != column.present, rows, misfit)
        starts, data = strings_of(column.values)
        column = Column(column.present, starts[column.offsets], pa.array(data))
    counts = np.diff(column.offsets)
    surplus = (
        counts % feature.width if feature.variable else counts - column.present * feature.width
    )
    refuse_any(surplus != 0, rows, misfit)

    def fails(stop: int) -> bool:
        try:
            nest(column.rows(0, stop + 1), kind, feature.width)
        except (pa.ArrowInvalid, pa.ArrowNotImplementedError):
            return True
        return False

    try:
        return nest(column, kind, feature.width)
    except (pa.ArrowInvalid, pa.ArrowNotImplementedError):
        raise RecordError(bisect.bisect_left(rows, True, key=fails), misfit) from None


def _table(arrays: dict[str, pa.Array], rows: int) -> pa.Table:
    """A table of `rows` rows, even when it has no columns."""
    return pa.table(arrays) if arrays else pa.table({"": pa.nulls(rows)}).select([])
