import json
from dataclasses import asdict, astuple
from datetime import date, time
from decimal import Decimal
from itertools import pairwise
from math import inf, nan

import numpy as np
import pyarrow as pa
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from shardline.formats.arrays import from_numpy
from shardline.inspection import histograms
from shardline.inspection.bins import by_range
from shardline.inspection.show import show
from shardline.store import Store
from shardline.tables.writer import add_shard
from tests.store.damage import flip

MANY = range(30)


@pytest.fixture
def histogram(tmp_path):
    def of(*arrays):
        store = Store(str(tmp_path))
        shards = [add_shard(store, pa.table({"x": array})) for array in arrays]
        made = histograms.histograms_of(store, shards, ["x"]).columns["x"]
        json.dumps(asdict(made), allow_nan=False)
        return made.by, [astuple(each) for each in made.bins], made.nulls

    return of


@pytest.mark.parametrize(
    ("values", "by", "first", "nulls"),
    [
        (["b", "a", None, "a"], "value", ("a", "a", 2), 1),
        (pa.array(["b", "a", None]).dictionary_encode(), "value", ("a", "a", 1), 1),
        (pa.array(["é"], pa.string_view()), "value", ("é", "é", 1), 0),
        ([True, False, None], "value", (False, False, 1), 1),
        (pa.array([0.1, nan], pa.float32()), "value", (0.1, 0.1, 1), 0),
        (np.array([0.5], np.float16), "value", (0.5, 0.5, 1), 0),
        ([Decimal("1.50")], "value", (1.5, 1.5, 1), 0),
        (["é" * 200, None], "length", (200, 200, 1), 1),
        ([f"{n:03}" for n in MANY], "length", (3, 3, 30), 0),
        ([[0] * n for n in MANY], "length", (0, 4, 5), 0),
        ([b"ab", None], "length", (2, 2, 1), 1),
        (from_numpy(np.zeros((2, 4, 3))), "length", (12, 12, 2), 0),
        (pa.array([[("k", 1)]], pa.map_(pa.string(), pa.int8())), "length", (1, 1, 1), 0),
        ([2**62 + n for n in MANY], "range", (2**62, 2**62, 1), 0),
        ([date(1970, 1, n + 1) for n in MANY], "range", ("1970-01-01", "1970-01-05", 5), 0),
        ([time(23, 30 + n) for n in MANY], "range", ("23:30:00.000000", "23:33:19.999999", 4), 0),
        (pa.array(MANY, pa.duration("s")), "range", ("0 s", "4 s", 5), 0),
        (
            pa.array(MANY, pa.timestamp("s", "Asia/Tokyo")),
            "range",
            ("1970-01-01 00:00:00Z", "1970-01-01 00:00:04Z", 5),
            0,
        ),
        ([{"a": 1}, None], None, None, 1),
        ([None, None], None, None, 2),
        (pa.array([None], pa.string()), None, None, 1),
    ],
)
def test_each_type_is_counted_in_its_own_way(histogram, values, by, first, nulls):
    found, bins, missing = histogram(values)
    assert (found, next(iter(bins), None), missing) == (by, first, nulls)
    assert by is None or sum(rows for *_, rows in bins) + nulls == len(values)


def test_nan_and_infinities_get_bins_of_their_own(histogram):
    _, bins, _ = histogram([*(n / 10 for n in MANY), nan], [nan, inf, -inf])
    assert bins[0] == (0, 0.5, 5)
    assert [each[1:] for each in bins[-3:]] == [("-inf", 1), ("inf", 1), ("nan", 2)]


def test_one_long_text_does_not_press_the_rest_into_one_bin(histogram):
    by, bins, _ = histogram(["a" * n for n in MANY], ["a" * 5000])
    assert (by, bins[:4]) == ("length", [(0, 0, 1), (1, 2, 2), (3, 9, 7), (10, 29, 20)])
    assert bins[-1] == (3000, 5000, 1)


@settings(max_examples=60)
@given(
    st.sets(st.floats(allow_nan=False, allow_infinity=False), min_size=2).map(list).map(pa.array)
    | st.lists(st.integers(-(2**63), 2**63 - 1), min_size=1).map(pa.array)
    | st.lists(st.integers(0, 2**64 - 1), min_size=1).map(lambda own: pa.array(own, pa.uint64()))
)
def test_a_few_bins_hold_each_number_once(array):
    bins, left = by_range(pa.chunked_array([array])), sorted(array.to_pylist())
    assert len(bins) <= 12
    assert all(one.high <= other.low for one, other in pairwise(bins))
    for each in bins:
        own, left = left[: each.rows], left[each.rows :]
        assert all(each.low <= number <= each.high for number in own)
    assert not left


def test_only_rows_that_a_filter_keeps_are_counted(project):
    project.data([{"v": n} for n in range(6)])
    project.configure(stages=[{"name": "odd", "where": "v % 2 = 1"}]).materialize()
    card = show(project.config).card
    assert [each.low for each in card.histograms.columns["v"].bins] == [1, 3, 5]
    assert card.coverage == ""


@pytest.mark.parametrize("limit", ["SHARDS", "BYTES"])
def test_large_and_wide_data_is_sampled_and_the_card_says_so(project, monkeypatch, limit):
    project.data(*([{"v": n, "w": row} for row in range(10)] for n in range(5))).materialize()
    shards = project.open().manifest.shards
    monkeypatch.setattr(histograms, limit, 3 if limit == "SHARDS" else 3 * shards[0].size)
    monkeypatch.setattr(histograms, "ROWS", 12)
    monkeypatch.setattr(histograms, "COLUMNS", 1)
    for unread in shards[1::2]:
        flip(project.store / unread.blob.path)
    card = show(project.config).card
    assert [astuple(each)[1:] for each in card.histograms.columns["v"].bins] == [
        (0, 4),
        (2, 4),
        (4, 4),
    ]
    assert (
        card.coverage == ", of a sample of 12 rows from 3 of 5 shards, and the first 1 of 2 columns"
    )
