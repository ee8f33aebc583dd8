import numpy as np
import pyarrow as pa
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from shardline.errors import StoreError
from shardline.formats.arrow import digest_table, read_arrow, row_sizes, write_arrow

small = st.integers(0, 2)
COLUMNS = [
    (pa.int32(), small),
    (pa.bool_(), st.booleans()),
    (pa.string(), st.text("ab", max_size=2)),
    (pa.list_(pa.int64()), st.lists(st.none() | small, max_size=2)),
    (pa.list_(pa.list_(pa.string())), st.lists(st.lists(st.text("a", max_size=1), max_size=2))),
    (pa.list_(pa.float32(), 2), st.lists(small, min_size=2, max_size=2)),
    (pa.struct({"a": pa.int8()}), st.fixed_dictionaries({"a": st.none() | small})),
    (pa.map_(pa.string(), pa.int8()), st.lists(st.tuples(st.just("k"), small), max_size=1)),
    (pa.null(), st.none()),
]


@pytest.mark.parametrize(("kind", "values"), COLUMNS, ids=str)
@settings(max_examples=40)
@given(data=st.data())
def test_digests_are_equal_just_when_values_are(kind, values, data):
    rows = st.lists(st.none() | values, max_size=4)
    ours, other, before = data.draw(rows), data.draw(rows), data.draw(rows)
    cut = data.draw(st.integers(0, len(ours)))
    plain = pa.table({"x": pa.array(ours, kind)})
    sliced = pa.table({"x": pa.array(before + ours + other, kind)}).slice(len(before), len(ours))
    chunked = pa.concat_tables([sliced.slice(0, cut), plain.slice(cut)])
    assert digest_table(plain) == digest_table(sliced) == digest_table(chunked)
    assert row_sizes(plain).tolist() == row_sizes(chunked).tolist()
    same = digest_table(plain) == digest_table(pa.table({"x": pa.array(other, kind)}))
    assert same == (ours == other)


def test_a_digest_sees_names_and_types_but_not_what_lies_under_a_null():
    def table(hidden, name="x", kind=np.int64):
        return pa.table({name: pa.array(np.array([1, hidden], kind), mask=np.array([False, True]))})

    assert digest_table(table(5)) == digest_table(table(6))
    assert digest_table(table(5)) != digest_table(table(5, name="y"))
    assert digest_table(table(5)) != digest_table(table(5, kind=np.uint64))


def test_a_shard_is_read_without_a_copy(tmp_path):
    table = pa.table({"x": np.arange(100_000)})
    write_arrow(table, tmp_path / "s")
    before = pa.total_allocated_bytes()
    back = read_arrow(tmp_path / "s")
    assert pa.total_allocated_bytes() <= before
    assert back.equals(table)


def test_a_damaged_header_names_the_shard_and_the_cure(tmp_path):
    path = tmp_path / "s.arrow"
    write_arrow(pa.table({"a": [1]}), path)
    content = path.read_bytes()
    path.write_bytes(content[:8] + b"X" * 8 + content[16:])
    with pytest.raises(StoreError, match=r"s\.arrow is damaged.*--repair"):
        read_arrow(path)
