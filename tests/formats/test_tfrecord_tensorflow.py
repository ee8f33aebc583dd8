"""Our bytes in TensorFlow's parsers, and TensorFlow's bytes in ours."""

import io
import os
import subprocess
import sys

import pyarrow as pa
import pytest
import tensorflow as tf
from hypothesis import given
from hypothesis import strategies as st

from shardline.formats.tfrecord import describe, read_tfrecord, write_tfrecord

VARINT_EDGES = [2**bits + step for bits in (*range(7, 63, 7), 18) for step in (-1, 0)]
ELEMENTS = {
    pa.int64(): st.integers(-(2**63), 2**63 - 1) | st.sampled_from(VARINT_EDGES),
    pa.int32(): st.integers(-(2**31), 2**31 - 1),
    pa.uint8(): st.integers(0, 255),
    pa.bool_(): st.booleans(),
    pa.float32(): st.floats(width=32, allow_nan=False, allow_subnormal=False),
    pa.string(): st.text(),
    pa.large_binary(): st.binary() | st.integers(100, 140).map(bytes),
}
TF_TYPES = {"int64_list": tf.int64, "float_list": tf.float32, "bytes_list": tf.string}


@st.composite
def tables(draw):
    rows, columns = draw(st.integers(1, 6)), {}
    for name in draw(st.lists(st.text(max_size=4), min_size=1, max_size=4, unique=True)):
        kind = draw(st.sampled_from(list(ELEMENTS)))
        cells = ELEMENTS[kind]
        if draw(st.booleans()):
            kind, cells = pa.list_(kind), st.lists(cells, max_size=20)
        values = draw(st.lists(st.none() | cells, min_size=rows + 1, max_size=rows + 1))
        columns[name] = pa.array(values, kind)[1:]
    return pa.table(columns)


def as_list(cell):
    values = cell if isinstance(cell, list) else [cell]
    return [value.encode() if isinstance(value, str) else value for value in values]


def examples_of(table):
    kinds = {name: each["kind"] for name, each in describe(table.schema)["features"].items()}
    for row in table.to_pylist():
        feature = {
            name: {
                kinds[name]: {"value": [int(v) if type(v) is bool else v for v in as_list(cell)]}
            }
            for name, cell in row.items()
            if cell is not None
        }
        yield tf.train.Example(features={"feature": feature})


def records_in(path):
    return list(tf.data.TFRecordDataset(str(path)).as_numpy_iterator())


@pytest.fixture(scope="module")
def path(tmp_path_factory):
    return tmp_path_factory.mktemp("tfrecord") / "rows.tfrecord"


@given(tables())
def test_tensorflow_parses_what_we_write(path, table):
    write_tfrecord(table, path)
    records, expected = records_in(path), list(examples_of(table))
    assert [tf.train.Example.FromString(record) for record in records] == expected
    assert list(map(len, records)) == [example.ByteSize() for example in expected]

    features = describe(table.schema)["features"]
    spec = {name: tf.io.RaggedFeature(TF_TYPES[each["kind"]]) for name, each in features.items()}
    for name, parsed in tf.io.parse_example(records, spec).items():
        cells = table[name].to_pylist()
        assert parsed.to_list() == [[] if cell is None else as_list(cell) for cell in cells]


@given(tables())
def test_we_read_what_tensorflow_writes(path, table):
    with tf.io.TFRecordWriter(str(path)) as writer:
        for example in examples_of(table):
            writer.write(example.SerializeToString())
    (described,) = read_tfrecord(io.BytesIO(path.read_bytes()), "f", describe(table.schema))
    assert described.equals(table)

    (plain,) = read_tfrecord(io.BytesIO(path.read_bytes()), "f")
    assert plain.to_pydict() == {
        name: [None if cell is None else as_list(cell) for cell in cells]
        for name, cells in table.to_pydict().items()
        if any(cell is not None for cell in cells)
    }


def test_lengths_of_three_and_four_bytes_parse(path):
    table = pa.table({"x": [bytes(size) for size in (16_370, 16_383, 16_384, 2**21 - 1, 2**21)]})
    write_tfrecord(table, path)
    assert records_in(path) == [example.SerializeToString() for example in examples_of(table)]


def test_a_cpu_without_the_crc_instruction_writes_sound_checksums(tmp_path):
    code = (
        "import sys, pyarrow; from shardline.formats.tfrecord import write_tfrecord\n"
        "from shardline.formats.tfrecord.kernels.machine import HAS_CRC32C\n"
        "assert not HAS_CRC32C\n"
        "write_tfrecord(pyarrow.table({'x': ['é' + 'a' * n for n in range(40)]}), sys.argv[1])"
    )
    generic = {**os.environ, "NUMBA_CPU_NAME": "generic", "NUMBA_CPU_FEATURES": ""}
    subprocess.run([sys.executable, "-c", code, tmp_path / "table"], env=generic, check=True)
    table = pa.table({"x": ["é" + "a" * n for n in range(40)]})
    assert records_in(tmp_path / "table") == [e.SerializeToString() for e in examples_of(table)]
