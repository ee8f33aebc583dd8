"""What is written, what is refused, and that our reader gives it back."""

import io
import json
import subprocess
import sys
from decimal import Decimal

import numpy as np
import pyarrow as pa
import pytest

from shardline.errors import DataError
from shardline.formats.tfrecord import describe, encode, read_tfrecord, write_tfrecord, writer


def encoded(table, **options):
    return b"".join(bytes(chunk) for chunk in encode(table, **options))


def round_trip(table, **options):
    features = json.loads(json.dumps(describe(table.schema)))
    return pa.concat_tables(read_tfrecord(io.BytesIO(encoded(table, **options)), "f", features))


def tensors(values):
    return pa.FixedShapeTensorArray.from_numpy_ndarray(values)


PAIR = pa.list_(pa.int16(), 2)
KEPT = {
    "empty and null lists": pa.array([[], [1], [1, 2], None]),
    "negative integers": pa.array([-1, -(2**63), 2**63 - 1, None]),
    "int8": pa.array([-128, 127, None], pa.int8()),
    "uint32": pa.array([2**32 - 1, 0], pa.uint32()),
    "uint64": pa.array([2**63 - 1, 0], pa.uint64()),
    "booleans": pa.array([True, None, False, True]),
    "exact float64": pa.array([0.5, None, float("inf"), -3.0]),
    "float16": pa.array(np.array([0.1, 2], np.float16)),
    "text": pa.array(["café", "", None, "a\0b"]),
    "large text": pa.array(["a", None, ""], pa.large_string()),
    "text views": pa.array(["a", None, "b" * 20], pa.string_view()),
    "fixed bytes": pa.array([b"ab", None, b"\xff\0"], pa.binary(2)),
    "lists of text": pa.array([["a", ""], [], None, [""]], pa.large_list(pa.string())),
    "lists of views": pa.array([["a"], None, []], pa.list_(pa.string_view())),
    "nulls": pa.nulls(2),
    "only null text": pa.nulls(2, pa.string()),
    "only null lists": pa.nulls(2, pa.list_(pa.float32())),
    "only null pairs": pa.nulls(2, pa.list_(pa.uint8(), 2)),
    "only null flags": pa.nulls(2, pa.bool_()),
    "only empty lists": pa.array([[], None, []]),
    "timestamps": pa.array([-1, None, 10**18], pa.timestamp("ns", "UTC")),
    "dates": pa.array([0, None, 20_000], pa.date32()),
    "pairs": pa.array([[1, 2], None, [-3, 4]], PAIR),
    "lists of pairs": pa.array([[[1, 2], [3, 4]], [], None, [[5, 6]]], pa.list_(PAIR)),
    "2x2 arrays": tensors(np.arange(12, dtype=np.float32).reshape(3, 2, 2)),
    "uint8 images": tensors(np.arange(240, dtype=np.uint8).reshape(4, 4, 5, 3)),
    "null images": tensors(np.arange(12, dtype=np.uint8).reshape(3, 2, 2)).take([0, None, 2]),
}


@pytest.mark.parametrize("array", KEPT.values(), ids=KEPT)
def test_shape_type_and_value_are_kept(array):
    table = pa.table({"x": array})
    assert round_trip(table).equals(table)


@pytest.mark.parametrize("array", KEPT.values(), ids=KEPT)
def test_bytes_do_not_depend_on_slices_and_chunks(array):
    chunked = pa.chunked_array([array[:1], array[:0], array[1:]])
    assert encoded(pa.table({"x": chunked})) == encoded(pa.table({"x": array}))


def test_values_hidden_under_a_null_list_are_not_written():
    mask = pa.array([False, True, False])
    hidden = pa.ListArray.from_arrays([0, 1, 3, 4], [1, 2, None, 4], mask=mask)
    assert encoded(pa.table({"x": hidden})) == encoded(pa.table({"x": [[1], None, [4]]}))


def test_a_dictionary_of_views_is_written_as_its_values():
    views = pa.DictionaryArray.from_arrays([0, None, 0], pa.array(["a"], pa.string_view()))
    assert encoded(pa.table({"x": views})) == encoded(pa.table({"x": ["a", None, "a"]}))


def test_a_dictionary_is_written_and_read_as_its_values():
    array = pa.DictionaryArray.from_arrays([1, None, 0, 2], ["a", "b", None])
    assert round_trip(pa.table({"x": array})).equals(pa.table({"x": ["b", None, "a", None]}))


def test_an_empty_table_gives_an_empty_file(tmp_path):
    write_tfrecord(pa.table({"x": pa.array([], pa.string())}), tmp_path / "a")
    assert (tmp_path / "a").read_bytes() == b""


def test_rows_without_columns_are_still_rows():
    file = io.BytesIO(encoded(pa.table({"x": [1, 2, 3]}).select([])))
    assert [len(table) for table in read_tfrecord(file, "f")] == [3]


def test_chunks_are_bounded_however_rows_vary(monkeypatch):
    table = pa.table({"text": ["a"] * 500 + ["b" * 900] * 50, "ids": [[-1] * 5] * 550})
    whole = encoded(table)
    monkeypatch.setattr(writer, "CHUNK_BYTES", 4096)
    chunks = [bytes(chunk) for chunk in encode(table)]
    assert max(map(len, chunks)) <= 4096
    assert b"".join(chunks) == whole


def test_a_row_past_the_record_limit_is_refused(monkeypatch):
    monkeypatch.setattr(writer, "CHUNK_BYTES", 100)
    monkeypatch.setattr(writer, "MAX_RECORD_BYTES", 1000)
    with pytest.raises(DataError, match="row 2 could pass"):
        encode(pa.table({"x": ["a", "b" * 1000, "c"]}))


def test_the_description_gives_kind_dtype_and_shape():
    names = ["int8", "lists of text", "uint8 images", "lists of pairs"]
    assert list(describe(pa.schema({n: KEPT[n].type for n in names}))["features"].values()) == [
        {"kind": "int64_list", "dtype": "int8", "shape": [], "raw": False},
        {"kind": "bytes_list", "dtype": "string", "shape": [None], "raw": False},
        {"kind": "bytes_list", "dtype": "uint8", "shape": [4, 5, 3], "raw": True},
        {"kind": "int64_list", "dtype": "int16", "shape": [None, 2], "raw": False},
    ]


@pytest.mark.parametrize(
    ("kind", "advice"),
    [
        (pa.list_(pa.list_(pa.int64())), r"pa.list_\(type, n\)"),
        (pa.struct({"a": pa.int64()}), "a column of its own"),
        (pa.array([Decimal("1.5")]).type, "Cast it to string"),
        (pa.map_(pa.string(), pa.int64()), "Cast it to"),
        (pa.list_(pa.int64(), 0), "size 0"),
        (pa.fixed_shape_tensor(pa.int8(), [2, 3], permutation=[1, 0]), "row-major"),
    ],
)
def test_a_type_that_cannot_be_kept_is_refused_from_the_schema(kind, advice):
    with pytest.raises(DataError, match=f"column 'x'.*{advice}"):
        describe(pa.schema({"x": kind}))


def test_columns_of_one_name_are_refused():
    with pytest.raises(DataError, match="2 columns are named 'x'"):
        encode(pa.table([[1], [2]], names=["x", "x"]))


@pytest.mark.parametrize(
    ("array", "advice"),
    [
        (pa.array([0.5, None, 0.1]), "to float32.*round_floats=True.*round_floats: true"),
        (pa.array([[1.0], [], [2.0, 1e-60]]), "would become 0.0"),
        (pa.array([[1], [], [2, None]]), "holds a null"),
        (pa.array([[[1, 2]], [], [None, [3, 4]]], pa.list_(PAIR)), "holds a null"),
        (pa.array([1, 2, 2**63], pa.uint64()), "Cast it to string"),
    ],
)
def test_a_value_that_cannot_be_kept_is_refused_before_any_bytes(array, advice):
    with pytest.raises(DataError, match=f"column 'x', row 3: .*{advice}"):
        encode(pa.table({"x": pa.chunked_array([array[:1], array[1:]])}))


def test_floats_are_rounded_on_request_but_never_to_infinity():
    rounded = round_trip(pa.table({"x": [0.1]}), round_floats=True)
    assert rounded["x"].to_pylist() == [float(np.float32(0.1))]
    with pytest.raises(DataError, match="too large"):
        encode(pa.table({"x": [1e300]}), round_floats=True)


def test_nan_and_negative_zero_are_exact():
    nan, zero = round_trip(pa.table({"x": [float("nan"), -0.0]}))["x"].to_numpy()
    assert np.isnan(nan)
    assert np.signbit(zero)


def test_a_write_that_fails_midway_leaves_the_old_file_and_nothing_else(tmp_path, monkeypatch):
    def interrupted(table, round_floats):
        yield b"new"
        raise KeyboardInterrupt

    path = tmp_path / "a.tfrecord"
    path.write_bytes(b"old")
    monkeypatch.setattr(writer, "encode", interrupted)
    with pytest.raises(KeyboardInterrupt):
        write_tfrecord(pa.table({"x": [1]}), path)
    assert [each.read_bytes() for each in tmp_path.iterdir()] == [b"old"]


def test_describing_loads_no_compiler_and_no_tensorflow():
    code = (
        "import sys, pyarrow; from shardline.formats.tfrecord import describe\n"
        "describe(pyarrow.schema({'x': 'int64'}))\n"
        "print({'numba', 'llvmlite', 'tensorflow'} & set(sys.modules))"
    )
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "set()\n"
