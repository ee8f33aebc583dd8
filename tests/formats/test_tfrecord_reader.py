"""Files that are foreign, damaged, cut short or described wrongly."""

import contextlib
import gzip
import io
import struct

import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st

from shardline.errors import DataError
from shardline.formats.tfrecord import describe, encode, read_tfrecord, reader

BYTES, FLOATS, INTEGERS = 1, 2, 3


def encoded(**columns):
    return b"".join(bytes(chunk) for chunk in encode(pa.table(columns)))


def rows_in(data, features=None):
    tables = read_tfrecord(io.BytesIO(data), "a.tfrecord", features)
    return [row for table in tables for row in table.to_pylist()]


def field(number, content):
    return bytes([number << 3 | 2, len(content)]) + content


def entry(key, kind, values):
    return field(1, field(1, key) + field(2, field(kind, values)))


def checked(data):
    """The data and its masked CRC-32C, bit by bit as the format defines it."""
    crc = 0xFFFFFFFF
    for byte in data:
        crc ^= byte
        for _ in range(8):
            crc = crc >> 1 ^ 0x82F63B78 * (crc & 1)
    crc ^= 0xFFFFFFFF
    return data + struct.pack("<I", ((crc >> 15 | crc << 17) + 0xA282EAD8) % 2**32)


def framed(*records):
    return b"".join(checked(struct.pack("<Q", len(each))) + checked(each) for each in records)


def test_numbers_may_be_unpacked_and_keys_in_any_order_or_missing():
    integers = entry(b"n", INTEGERS, b"\x08\x01" + field(1, b"\x02\x03") + b"\x08\xac\x02")
    floats = entry(b"f", FLOATS, b"\x0d\x00\x00\x00\x3f" * 2)
    value_first = field(1, field(2, field(INTEGERS, b"")) + field(1, b"n"))
    no_kind = field(1, field(1, b"f") + field(2, b""))
    records = field(1, integers + floats), field(1, floats + value_first), field(1, no_kind), b""
    assert rows_in(framed(*records)) == [
        {"n": [1, 2, 3, 300], "f": [0.5, 0.5]},
        {"n": [], "f": [0.5, 0.5]},
        {"n": None, "f": None},
        {"n": None, "f": None},
    ]


def test_of_a_repeated_key_the_last_counts():
    record = field(1, entry(b"n", INTEGERS, b"\x08\x01") + entry(b"n", INTEGERS, b"\x08\x02"))
    assert rows_in(framed(record)) == [{"n": [2]}]


def test_a_file_is_read_in_blocks_that_a_long_record_may_exceed(monkeypatch):
    monkeypatch.setattr(reader, "BLOCK_BYTES", 100)
    values = [b"a"] * 30 + [bytes(1000)] + [b"b"] * 30
    file = io.BytesIO(encoded(x=values))
    tables = read_tfrecord(file, "f", describe(pa.schema({"x": pa.binary()})))
    first = next(tables)
    assert file.tell() == 100
    assert pa.concat_tables([first, *tables])["x"].to_pylist() == values


def test_a_key_keeps_its_column_and_kind_across_blocks(monkeypatch):
    monkeypatch.setattr(reader, "BLOCK_ROWS", 1)
    assert rows_in(encoded(a=[1]) + encoded(b=["x"])) == [{"a": [1]}, {"a": None, "b": [b"x"]}]
    with pytest.raises(DataError, match="record 3: feature 'a' should be of kind int64_list"):
        rows_in(encoded(a=[1]) + encoded(b=["x"]) + encoded(a=["x"]))


def test_a_key_of_two_kinds_is_refused():
    with pytest.raises(DataError, match="record 2: feature 'a' should be of kind int64_list"):
        rows_in(encoded(a=[1]) + encoded(a=[0.5]))


def test_every_damaged_byte_is_found_in_its_record():
    data = encoded(x=[1, 2, 3])
    for at in range(len(data)):
        damaged = data[:at] + bytes([data[at] ^ 0x80]) + data[at + 1 :]
        with pytest.raises(DataError, match=f"a.tfrecord, record {at * 3 // len(data) + 1}: its c"):
            rows_in(damaged)


def test_every_cut_inside_a_record_is_found():
    data, size = encoded(x=[1, 2, 3]), len(encoded(x=[1]))
    for at in range(len(data)):
        if at % size:
            with pytest.raises(DataError, match=f"record {at // size + 1}: the file ends inside"):
                rows_in(data[:at])
        else:
            assert len(rows_in(data[:at])) == at // size


def test_a_compressed_file_is_named_as_a_cause():
    with pytest.raises(DataError, match="compressed"):
        rows_in(gzip.compress(encoded(x=[1])))


@pytest.mark.slow
def test_a_sequence_example_is_refused_rather_than_read_in_part():
    import tensorflow as tf

    sequence = tf.train.SequenceExample(feature_lists={"feature_list": {"steps": {}}})
    with pytest.raises(DataError, match=r"record 2: it is not a tf\.train\.Example"):
        rows_in(framed(b"", sequence.SerializeToString()))


@pytest.mark.slow
@given(st.data())
def test_a_mangled_example_is_refused_or_read_as_protobuf_reads_it(data):
    import tensorflow as tf

    record = bytearray(encoded(a=[[1, 300, -1]], b=[["x", ""]], c=[[0.5]])[12:-4])
    record[data.draw(st.integers(0, len(record) - 1))] = data.draw(st.integers(0, 255))
    with contextlib.suppress(DataError):
        (row,) = rows_in(framed(bytes(record)))
        features = tf.train.Example.FromString(bytes(record)).features.feature
        expected = {name: list(each.ListFields()[0][1].value) for name, each in features.items()}
        assert repr(sorted(row.items())) == repr(sorted(expected.items()))


@pytest.mark.parametrize(
    ("values", "kind"),
    [
        ([[1], [1, 2]], pa.int64()),
        ([[1], []], pa.int64()),
        ([1, 300], pa.int8()),
        ([1, 2], pa.bool_()),
        ([b"a", b"\xff"], pa.string()),
        ([b"ab", b"abc"], pa.list_(pa.uint8(), 2)),
        ([[1, 2], [1, 2, 3]], pa.list_(pa.list_(pa.int64(), 2))),
        ([None, "a"], pa.null()),
        (pa.array([0.5, 0.1], pa.float32()), pa.float16()),
    ],
)
def test_a_value_that_does_not_fit_the_description_is_refused(values, kind):
    with pytest.raises(DataError, match="record 2: feature 'x' does not fit"):
        rows_in(encoded(x=values), describe(pa.schema({"x": kind})))


def test_a_feature_outside_the_description_is_not_dropped():
    with pytest.raises(DataError, match="feature 'y' is not in the description"):
        rows_in(encoded(x=[1], y=[2]), describe(pa.schema({"x": pa.int64()})))


def test_a_description_of_another_version_is_refused():
    with pytest.raises(DataError, match="Export the data again"):
        rows_in(encoded(x=[1]), describe(pa.schema({"x": pa.int64()})) | {"version": 0})
