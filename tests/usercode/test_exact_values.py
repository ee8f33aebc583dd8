"""Values that Python or Arrow would silently alter on their way through a stage."""

import pyarrow as pa
import pytest

from shardline import DataError
from shardline.formats.arrow import digest_table
from shardline.usercode.results import map_batch, map_rows
from shardline.usercode.returned import to_arrow

GRID = pa.list_(pa.list_(pa.int8(), 1), 2)
GRIDS = [[[n], [n + 10]] for n in range(5)]
TABLE = pa.table(
    {
        "n": pa.array(range(5), pa.int8()),
        "time": pa.array(range(1001, 1006), pa.timestamp("ns")),
        "span": pa.array(range(1001, 1006), pa.duration("ns")),
        "map": pa.array([[("a", n)] for n in range(5)], pa.map_(pa.string(), pa.int64())),
        "grid": pa.array(GRIDS, GRID),
        "struct": pa.array([*({"g": g} for g in GRIDS[:4]), None], pa.struct({"g": GRID})),
    }
)


def rows(*numbers):
    return pa.concat_tables(TABLE.slice(number, 1) for number in numbers)


@pytest.mark.parametrize("batch_format", ["python", "numpy"])
def test_columns_that_a_row_function_never_reads_stay_exact(batch_format):
    result = map_rows(lambda row: [{}] * int(row["n"] - 2), TABLE.slice(2), batch_format, []).table
    assert result == rows(3, 4, 4)


def test_so_do_those_that_it_hands_back():
    assert map_rows(lambda row: [{**row}] * 2, TABLE.slice(3), "python", []).table == rows(
        3, 3, 4, 4
    )


def test_a_change_to_one_row_is_kept_and_spares_the_others():
    def change(row):
        if row["n"] == 1:
            row["grid"][0][0] = 99
            row.update(time=None, span=None, map=None)
        return row

    result = map_rows(change, TABLE, "python", []).table
    assert result["grid"][1].as_py() == [[99], [11]]
    assert result["time"].null_count == 1
    assert result.slice(2) == TABLE.slice(2)


def test_an_arrow_batch_is_safe_to_pick_rows_from():
    assert map_batch(lambda b: b.take([1, 0]), TABLE.slice(2), "arrow", []).table == rows(3, 2)
    assert map_batch(
        lambda b: b.filter([False, True]), TABLE.slice(2, 2), "arrow", []
    ).table == rows(3)


def test_a_slice_with_nulls_has_the_digest_of_its_rows():
    assert digest_table(TABLE.slice(2)) == digest_table(rows(2, 3, 4))


@pytest.mark.parametrize("value", [{"words": {"a", "b"}}, [1.5, True], [["a", b"b"]]])
def test_sets_and_mixtures_are_refused_inside_a_value(value):
    with pytest.raises(DataError, match="'c' cannot be stored"):
        to_arrow("c", [None, value], None)
