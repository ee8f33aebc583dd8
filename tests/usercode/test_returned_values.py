"""What passes through a function is stored unchanged, and what it makes is stored as returned."""

from datetime import UTC, date, time
from decimal import Decimal

import ml_dtypes
import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st
from PIL import Image

from shardline import ConfigError, DataError
from shardline.formats.schema import conform, unify
from shardline.formats.values import decode_value, encode_value
from shardline.usercode.results import map_batch, map_rows
from shardline.usercode.yielded import as_tables

BIG = 2**53 + 1
TICKS = st.integers(0, 10**9)
SCALARS = [
    (pa.null(), st.none()),
    (pa.bool_(), st.booleans()),
    (pa.int8(), st.integers(-128, 127)),
    (pa.int64(), st.sampled_from([BIG, -1])),
    (pa.uint64(), st.sampled_from([2**64 - 1, 1])),
    (pa.float16(), st.floats(width=16)),
    (pa.float32(), st.floats(width=32)),
    (pa.float64(), st.floats()),
    (pa.string(), st.sampled_from(["", "é\0"])),
    (pa.large_string(), st.sampled_from(["", "a"])),
    (pa.string_view(), st.sampled_from(["", "too long to lie in the view"])),
    (pa.binary_view(), st.binary(max_size=2)),
    (pa.binary(), st.binary(max_size=2)),
    (pa.binary(2), st.binary(min_size=2, max_size=2)),
    (pa.decimal128(9, 2), st.sampled_from([Decimal("1.50"), Decimal("-700.01")])),
    (pa.date32(), st.dates()),
    (pa.date64(), st.just(date(2020, 2, 29))),
    (pa.time32("s"), st.integers(0, 86399)),
    (pa.time64("us"), TICKS),
    (pa.timestamp("s"), TICKS),
    (pa.timestamp("ns"), TICKS),
    (pa.timestamp("ns", "Asia/Tokyo"), TICKS),
    (pa.duration("ms"), TICKS),
    (pa.duration("ns"), TICKS),
]


def nestings(inner):
    kind, values = inner[0], st.none() | inner[1]
    return st.sampled_from(
        [
            (pa.list_(kind), st.lists(values, max_size=2)),
            (pa.large_list(kind), st.lists(values, max_size=2)),
            (pa.list_(kind, 2), st.lists(values, min_size=2, max_size=2)),
            (pa.struct({"a": kind}), st.fixed_dictionaries({"a": values})),
            (pa.map_(pa.string(), kind), st.lists(st.tuples(st.just("k"), values), max_size=1)),
        ]
    )


@st.composite
def tables(draw):
    typed = draw(st.sampled_from(SCALARS))
    for _ in range(draw(st.integers(0, 2))):
        typed = draw(nestings(typed))
    rows = draw(st.lists(st.none() | typed[1], min_size=3, max_size=4))
    return pa.table({"c": pa.array(rows, typed[0])}).slice(1)


def exactly(column):
    """Unlike `==`, this tells 1 from 1.0 and finds NaN equal to itself."""
    return repr(column.to_pylist())


@settings(derandomize=True, max_examples=100, deadline=None)
@given(tables())
@example(pa.table({"c": pa.array([[None], [1]], pa.list_(pa.timestamp("ns", "Asia/Tokyo")))}))
def test_a_value_that_passes_through_is_stored_unchanged(table):
    column = table["c"]
    for batch_format in ("python", "numpy", "arrow"):
        same = [map_batch(lambda b: {"d": b["c"]}, table, batch_format, []).table]
        if batch_format != "arrow":
            same.append(map_rows(lambda row: {"c": row["c"]}, table, batch_format, []).table)
        for each in (each for result in same for each in result.columns):
            assert (each.type, exactly(each)) == (column.type, exactly(column))
        fewer = map_batch(lambda b: {"c": b["c"][1:]}, table, batch_format, []).table
        assert unify([fewer.schema, table.schema]) == table.schema
        assert exactly(conform(fewer, table.schema)["c"]) == exactly(column[1:])


@pytest.mark.parametrize("batch_format", ["python", "numpy"])
def test_nanoseconds_of_a_time_of_day_are_kept_or_refused(batch_format):
    table = pa.table({"c": pa.array([1001, 1002], pa.time64("ns"))})
    assert map_batch(lambda b: {"c": b["c"]}, table, batch_format, []).table == table
    with pytest.raises(DataError, match="batch_format: arrow"):
        map_batch(lambda b: {"c": b["c"][1:]}, table, batch_format, [])


def test_text_within_a_value_does_not_widen_to_bytes():
    with pytest.raises(DataError, match="Give it one type"):
        stored("batches", lambda n: {"k": ["a" if n else b"a"]})


def stored(way, make, count=3):
    """The column of `make(0)`, `make(1)` and so on, each returned or yielded by itself."""
    table = pa.table({"n": range(count)})
    if way == "yielded":
        parts = list(as_tables({"c": make(n)} for n in range(count)))
    elif way == "rows":
        parts = [map_rows(lambda row: {"c": make(row["n"])}, table, "python", ["n"]).table]
    else:
        batches = [table[n : n + 1] for n in range(count)]
        parts = [
            map_batch(lambda b: {"c": [make(b["n"][0])]}, b, "python", ["n"]).table for b in batches
        ]
    schema = unify(part.schema for part in parts)
    return pa.concat_tables(conform(part, schema) for part in parts)["c"]


every_way = pytest.mark.parametrize("way", ["batches", "rows", "yielded"])


@every_way
@pytest.mark.parametrize(
    ("wrap", "expected"),
    [
        (lambda a: a, lambda n: [n]),
        (lambda a: a[:, None], lambda n: [n]),
        (lambda a: a.reshape(()), lambda n: n),
        (lambda a: [None, a[:]], lambda n: [None, [n]]),
        (lambda a: {"k": (a,)}, lambda n: {"k": [[n]]}),
        (pa.array, lambda n: [n]),
    ],
)
def test_a_refilled_buffer_is_stored_as_it_was_each_time(way, wrap, expected):
    buffer = np.zeros(1, np.int64)
    column = stored(way, lambda n: buffer.fill(n) or wrap(buffer))
    assert column.to_pylist() == [expected(n) for n in range(3)]


@pytest.mark.parametrize("wrap", ["a", "a[:]", "pa.array(a)", "pd.Series(a, copy=False)"])
def test_so_is_one_that_is_a_whole_column(project, wrap):
    code = f"""
        import numpy as np, pandas as pd, pyarrow as pa
        class f:
            def __init__(self):
                self.a = np.zeros(1, int)
            def __call__(self, batch):
                a = self.a
                a[:] = batch["v"]
                return {{"v": {wrap}}}
    """
    rows = [{"v": v} for v in (1, 2, 3)]
    assert project.data(rows).map(code, batch_size=1).rows() == rows


def test_so_is_one_in_a_yielded_table():
    buffer = np.zeros(1, np.int64)
    parts = list(as_tables(buffer.fill(n) or pa.table({"c": buffer}) for n in range(3)))
    assert pa.concat_tables(parts)["c"].to_pylist() == [0, 1, 2]


def test_so_is_the_partial_result_of_a_fit(project):
    code = """
        import numpy as np
        class Sum:
            def __init__(self):
                self.a = np.zeros(1, int)
            def partial(self, batch):
                self.a[:] = batch["v"]
                return {"sum": self.a}
            def merge(self, parts):
                return {"sum": sum(part["sum"] for part in parts)}
        def f(batch, total):
            return {"v": total["sum"].repeat(len(batch["v"]))}
    """
    fit = {"name": "total", "fit": "steps:Sum", "batch_size": 1}
    project.data([{"v": v} for v in (1, 2, 3)]).write({"steps.py": code})
    project.configure(stages=[fit, {"name": "m", "map": "steps:f", "uses": ["total"]}])
    assert project.rows() == [{"v": 6}] * 3


@pytest.mark.parametrize("batch_format", ["python", "numpy", "arrow"])
def test_a_column_that_passes_through_is_not_copied(batch_format):
    table = pa.table({"c": range(4), "text": list("abcd")})
    result = map_batch(lambda b: {"d": b["c"]}, table, batch_format, []).table
    for new, old in {"c": "c", "d": "c", "text": "text"}.items():
        assert result[new].chunk(0).buffers()[1].address == table[old].chunk(0).buffers()[1].address


def test_integers_beside_nulls_reach_a_numpy_function_as_integers():
    table = pa.table({"s": [{"id": BIG}, {"id": None}], "l": [[BIG, None], []]})
    result = map_batch(lambda b: {"c": [b["s"][0]["id"], b["l"][0][0]]}, table, "numpy", []).table
    assert result["c"].to_pylist() == [BIG, BIG]


MASKED = np.ma.masked_equal([5, -999], -999)
PIXELS = np.arange(4, dtype=np.uint8).reshape(2, 2)


@every_way
@pytest.mark.parametrize(
    ("value", "expected"),
    [
        (MASKED, [5, None]),
        (list(MASKED), [5, None]),
        (MASKED[None], [5, None]),
        ({"k": [MASKED, MASKED[:1]]}, {"k": [[5, None], [5]]}),
        ({"k": MASKED[None]}, {"k": [[5, None]]}),
        (pa.array([BIG, None]), [BIG, None]),
        (Image.fromarray(PIXELS), [0, 1, 2, 3]),
        (np.array([1.5], ml_dtypes.bfloat16), [1.5]),
        (ml_dtypes.bfloat16(1.5), 1.5),
        (np.array([1], ">i4"), [1]),
        ([np.float32(0.5), 0.1], [0.5, 0.1]),
        ([2**64 - 1], [2**64 - 1]),
        ({"k": [pd.Timestamp(1), pd.NaT]}, {"k": [pd.Timestamp(1), None]}),
    ],
)
def test_a_value_that_is_made_is_stored_as_it_was(way, value, expected):
    assert stored(way, lambda _: value).to_pylist() == [expected] * 3


@pytest.mark.parametrize("shape", [(2,), (2, 1), (2, 1, 1)])
def test_a_masked_column_has_nulls(shape):
    result = map_batch(
        lambda _: {"c": MASKED.reshape(shape)}, pa.table({"n": [0, 1]}), "numpy", []
    ).table
    assert np.ravel(result["c"].to_pylist()).tolist() == [5, None]


def test_a_fitted_value_keeps_its_mask_and_its_nanoseconds():
    masked, when = decode_value(encode_value([MASKED, np.datetime64(1, "ns")]))
    assert (masked.tolist(), repr(when)) == ([5, None], repr(np.datetime64(1, "ns")))


@every_way
@pytest.mark.parametrize(
    ("value", "advice"),
    [
        (Image.fromarray(PIXELS).convert("P"), r'convert\("RGB"\)'),
        (np.array([1j]), "z.real"),
        (time(1, tzinfo=UTC), "isoformat"),
        ([[1.5], [True]], "bool and float"),
        ([["a"], {"b"}], "list and set"),
        ([np.array([[BIG]]), np.array([[0.5]])], "Give it one type"),
    ],
)
def test_a_value_that_would_change_is_refused_with_what_to_do(way, value, advice):
    with pytest.raises(DataError, match=advice):
        stored(way, lambda _: value)


@pytest.mark.slow
def test_torch_tensors_are_stored_whatever_their_type():
    torch = pytest.importorskip("torch")
    buffer, weight = torch.zeros(1), torch.ones(1, requires_grad=True)
    for way in ("batches", "rows", "yielded"):
        assert stored(way, buffer.fill_).to_pylist() == [[0], [1], [2]]
        assert stored(way, lambda n: (weight * n).bfloat16()[0]).to_pylist() == [0, 1, 2]
    result = map_batch(lambda _: {"c": weight.bfloat16()}, pa.table({"n": [0]}), "numpy", []).table
    assert (result["c"].type, result["c"].to_pylist()) == (pa.float32(), [1])


@every_way
@pytest.mark.parametrize(
    "shapes",
    [
        [(2, 3), (2, 3)],
        [(2, 3), (0, 3), None, (1, 3)],
        [(0, 3), (0, 3)],
        [(1, 2, 3), (4, 2, 3)],
        [(2, 1), (2, 4)],
        [(1, 2, 3), (2, 1, 3), None],
    ],
)
@pytest.mark.parametrize("wrap", [lambda a: a, lambda a: {"k": a}, lambda a: [a]])
def test_arrays_of_any_shapes_reach_the_next_stage_as_they_were(way, shapes, wrap):
    arrays = [s and np.arange(np.prod(s), dtype=np.float32).reshape(s) for s in shapes]
    table = pa.table({"c": stored(way, lambda n: wrap(arrays[n]), len(shapes))})
    assert table["c"].type == stored("rows", lambda n: wrap(arrays[n]), len(shapes)).type
    seen = []
    map_batch(lambda b: seen.extend(b["c"]), table, "python", [])
    assert repr(seen) == repr(list(map(wrap, arrays)))


class TestArraysThatVaryInLength:
    CODE = (
        "import numpy as np\ndef f(b): return {'x': [np.full((n, 65), n, 'f4')%s for n in b['n']]}"
    )

    def build(self, project, *files, form=""):
        project.data(*([{"n": n} for n in file] for file in files))
        project.map(self.CODE % form, batch_size=2).materialize()
        return project.open()

    def test_they_are_padded_and_bucketed(self, project):
        data = self.build(project, [2, 2, 0, 0, 1, 3], [3, 3], [1, 4])
        batches = list(data.feed(batch_size=2, bucket_by="x", masks=True, pad_value=-1).epoch(0))
        assert sorted(n for batch in batches for n in batch["n"]) == [0, 0, 1, 1, 2, 2, 3, 3, 3, 4]
        for batch in batches:
            n = batch["n"][:, None]
            assert (batch["x"].shape, batch["x"].dtype) == ((2, n.max(), 65), np.float32)
            assert (batch["x_mask"] == (np.arange(n.max()) < n)).all()
            assert (batch["x"] == np.where(batch["x_mask"], n, -1)[..., None]).all()

    def test_equal_ones_stay_a_tensor(self, project):
        kind = self.build(project, [2, 2, 2], [2]).to_arrow()["x"].type
        assert kind == pa.fixed_shape_tensor(pa.float32(), (2, 65))

    def test_lists_of_lists_are_told_to_be_arrays(self, project):
        with pytest.raises(ConfigError, match="return a NumPy array for each row"):
            self.build(project, [1, 2], form=".tolist()").feed(batch_size=2)
