import gzip
from datetime import datetime

import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from shardline.errors import DataError


def parquet(table, **options):
    sink = pa.BufferOutputStream()
    pq.write_table(table, sink, **options)
    return sink.getvalue().to_pybytes()


def test_pandas_bookkeeping_is_left_behind(load_splits):
    frame = pd.DataFrame({"label": pd.Categorical(["b", "a", "b"]), "t": list("xyz")}, [7, 3, 4])
    table = load_splits({"train": {"a.parquet": frame.to_parquet()}})["train"]
    assert table.equals(pa.table({"label": ["b", "a", "b"], "t": list("xyz")}), check_metadata=True)


def test_files_widen_to_one_type(load_splits):
    narrow = pa.table({"n": pa.array([1], pa.int8()), "s": [{"a": 1}]})
    wide = pa.table({"s": [{"b": "x", "a": 2}], "n": [2**40]})
    table = load_splits({"train": {"a.pq": parquet(narrow), "b.pq": parquet(wide)}})["train"]
    assert table.to_pydict() == {"n": [1, 2**40], "s": [{"a": 1, "b": None}, {"a": 2, "b": "x"}]}


def test_compression_may_be_inside_or_around(load):
    data = parquet(pa.table({"n": [1, 2]}), compression="gzip")
    assert (
        load("a.parquet.gzip", data) == load("a.parquet.gz", gzip.compress(data)) == {"n": [1, 2]}
    )


@pytest.mark.parametrize(("bad", "alias"), [(0.5, "int64"), (1e300, "float32"), (2.0, "bool")])
def test_a_lossy_cast_names_the_row(load, bad, alias):
    data = parquet(pa.table({"x": [1.0] * 6 + [bad, 1.0]}), row_group_size=4)
    with pytest.raises(DataError, match=r"a\.parquet, row 7: .* cannot be read as"):
        load("a.parquet", data, types={"x": alias})


@pytest.mark.parametrize("length", [0, 40])
def test_a_cut_file_is_an_error(load, length):
    with pytest.raises(DataError, match=r"a\.parquet cannot be read as parquet"):
        load("a.parquet", parquet(pa.table({"n": [1]}))[:length])


def test_a_page_that_fails_its_checksum_is_an_error(load):
    data = parquet(
        pa.table({"t": ["cat", "dog", "eel"]}), compression="none", write_page_checksum=True
    )
    with pytest.raises(DataError, match=r"a\.parquet cannot be read as parquet: .*checksum"):
        load("a.parquet", data.replace(b"dog", b"fog"))


def test_spark_s_timestamps_beyond_nanoseconds_do_not_wrap_around(load):
    def as_spark(**columns):
        options = {"use_deprecated_int96_timestamps": True, "store_schema": False}
        return parquet(pa.table(columns), row_group_size=2, **options)

    days = [datetime(2020, 1, 1), None, datetime(2021, 1, 1), datetime(9999, 12, 31)]
    data = as_spark(t=days, nested=[[day] for day in days])
    for column in ("t", "nested"):
        with pytest.raises(DataError, match=rf"row 4: .* in column '{column}' cannot be read"):
            load("a.parquet", data, columns=[column])
    assert load("a.parquet", data, columns=["t"], types={"t": "timestamp[us]"}) == {"t": days}
    exact = pd.Timestamp("2020-01-01 00:00:00.000000001")
    assert load("a.parquet", as_spark(t=pa.array([exact], pa.timestamp("ns")))) == {"t": [exact]}


def test_a_lossy_cast_inside_a_list_names_the_row(load):
    data = parquet(pa.table({"x": [[1], [2], [300], [4]]}))
    with pytest.raises(DataError, match=r"row 3: \[300\]"):
        load("a.parquet", data, types={"x": "list<int8>"})
