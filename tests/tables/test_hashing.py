"""A row's hash follows from its values, and from nothing else."""

import subprocess
import sys
from datetime import date
from decimal import Decimal

import numpy as np
import pyarrow as pa
import pytest

from shardline.formats.arrays import from_numpy
from shardline.formats.shapes import with_nulls
from shardline.tables.hashing import hash_keys, hash_rows
from shardline.tables.siphash import absorb

PAIRS = pa.list_(pa.list_(pa.int8(), 2), 2)
DISTINCT = {
    "int": pa.array([0, None, 1, -1, 256]),
    "float": pa.array([0.0, -0.0, None, float("nan"), 1.0]),
    "bool": pa.array([True, None, False]),
    "text": pa.array(["", None, "\0", "a", "a\0", "a" * 8, "a" * 264]),
    "large": pa.array([b"", None, b"\0", b"ab"], pa.large_binary()),
    "view": pa.array(["", None, "a" * 20], pa.string_view()),
    "date": pa.array([date(1970, 1, 1), None, date(2020, 1, 1)]),
    "decimal": pa.array([Decimal("0.0"), None, Decimal("1.5")]),
    "dictionary": pa.array(["a", None, "b", ""]).dictionary_encode(),
    "list": pa.array([[], None, [None], [0], [0, None], [None, 0], [None, None], [0, 0]]),
    "nulls": pa.array([[], None, [None], [None, None]]),
    "texts": pa.array([["ab"], ["a", "b"], ["ab", ""], ["", "ab"], None, [""], [None]]),
    "lists": pa.array([[[1, 2]], [[1], [2]], [[], [1, 2]], [[1, 2], []], [[]], [], [None], None]),
    "struct": pa.array([{"a": 1}, {"b": 1}, {}, None, {"a": 1, "b": 1}]),
    "structs": pa.array([[{"a": None}], [None], [{"a": 1}, None], [None, {"a": 1}], [], None]),
    "map": pa.array([[("a", 1)], [], None, [("a", None)]], pa.map_(pa.string(), pa.int8())),
    "fixed": pa.array([[[1, 2], [3, 4]], None, [[1, 2], None], [None, [1, 2]]], PAIRS),
    "tensor": with_nulls(from_numpy(np.arange(12).reshape(3, 2, 2)), np.arange(4) == 1),
}


def hashes(*columns):
    table = pa.table({str(place): column for place, column in enumerate(columns)})
    return list(map(tuple, hash_rows(table).tolist()))


@pytest.mark.parametrize("array", DISTINCT.values(), ids=DISTINCT)
def test_rows_differ_by_their_values_and_not_by_their_neighbours_or_layout(array):
    whole = hashes(array)
    assert len(set(whole)) == len(array)
    assert [hashes(array[row : row + 1])[0] for row in range(len(array))] == whole
    for cut in range(len(array) + 1):
        assert hashes(pa.chunked_array([array[cut:], array[:cut]])) == whole[cut:] + whole[:cut]


def test_what_lies_under_a_null_does_not_count():
    mask = pa.array([True, False])

    def columns(hidden):
        numbers = pa.array(np.array([hidden, 1]), mask=np.array([True, False]))
        lists = pa.ListArray.from_arrays([0, hidden, hidden + 1], [*[9] * hidden, 1], mask=mask)
        return numbers, lists, pa.StructArray.from_arrays([[hidden, 1]], ["a"], mask=mask)

    assert hashes(*columns(0)) == hashes(*columns(3))


def test_a_value_counts_in_its_own_column():
    left, right = ["ab", "a", "", None, "ab", None, ""], ["", "b", "ab", "ab", None, "", None]
    assert len(set(hashes(pa.array(left), pa.array(right)))) == len(left)


def sip(data, key, wide):
    """SipHash-1-3, from its definition."""
    full, (low, high) = 2**64 - 1, key
    v = [low ^ 0x736F6D6570736575, high ^ 0x646F72616E646F6D ^ 0xEE * wide]
    v += [low ^ 0x6C7967656E657261, high ^ 0x7465646279746573]

    def rounds(count):
        for a, b, bits, turn in [
            (0, 1, 13, 1),
            (2, 3, 16, 0),
            (0, 3, 21, 0),
            (2, 1, 17, 1),
        ] * count:
            v[a] = (v[a] + v[b]) & full
            v[b] = (v[b] << bits & full | v[b] >> 64 - bits) ^ v[a]
            v[a] = v[a] << 32 & full | v[a] >> 32 if turn else v[a]
        return v[0] ^ v[1] ^ v[2] ^ v[3]

    padded = data + bytes(7 - len(data) % 8) + bytes([len(data) % 256])
    for word in np.frombuffer(padded, "<u8").tolist():
        v[3] ^= word
        rounds(1)
        v[0] ^= word
    v[2] ^= 0xEE if wide else 0xFF
    first = rounds(3)
    v[1] ^= 0xDD
    return [first, rounds(3)] if wide else first


@pytest.mark.skipif(sys.hash_info.algorithm != "siphash13", reason="Python has another hash")
def test_the_definition_here_is_that_of_pythons_own_hash():
    code = "print(hash(b'more than one word') % 2**64)"
    theirs = subprocess.check_output(
        [sys.executable, "-S", "-c", code], env={"PYTHONHASHSEED": "0"}
    )
    assert sip(b"more than one word", (0, 0), wide=False) == int(theirs)


def test_the_kernel_is_siphash():
    random = np.random.default_rng(0)
    spans = [random.bytes(length) for length in [*range(20), 300]]
    states = random.integers(0, 2**64, (len(spans), 2), np.uint64)
    expected = [sip(span, key, wide=True) for span, key in zip(spans, states.tolist(), strict=True)]
    absorb(states, np.frombuffer(b"".join(spans), np.uint8), np.cumsum([0, *map(len, spans)]), 0)
    assert states.tolist() == expected


@pytest.mark.parametrize("dtype", [np.float16, np.float32, np.float64])
@pytest.mark.parametrize(
    "nested",
    [
        lambda values: values,
        lambda values: pa.ListArray.from_arrays(range(len(values) + 1), values),
        lambda values: pa.StructArray.from_arrays([values], ["x"]),
    ],
    ids=["alone", "in a list", "in a struct"],
)
def test_keys_have_one_zero_and_one_nan_at_any_depth(dtype, nested):
    values = pa.array(np.array([0.0, -0.0, np.nan, -np.nan, 1.0], dtype))
    keys = list(map(bytes, hash_keys(pa.table({"key": nested(values)}))))
    assert list(map(keys.index, keys)) == [0, 0, 2, 2, 4]
