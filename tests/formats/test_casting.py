"""A member that is always null has the type null, which Arrow's own cast damages within lists."""

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st

from shardline.formats.arrays import take_rows
from shardline.formats.arrow import digest_column
from shardline.formats.casting import recast

TURNS = [{"role": role, "calls": None, "notes": [None] * 3} for role in ("user", "model", "user")]

# Each makes a type and a value from the inner ones.
NESTINGS = {
    "list": (pa.list_, lambda value: [value, None, value]),
    "large": (pa.large_list, lambda value: [value, None, value]),
    "fixed": (lambda kind: pa.list_(kind, 3), lambda value: [value, None, value]),
    "struct": (lambda kind: pa.struct({"a": kind}), lambda value: {"a": value}),
    "map": (lambda kind: pa.map_(pa.string(), kind), lambda value: [("j", value), ("k", value)]),
}
WIDER = [("list", "large"), ("large", "list"), ("fixed", "list"), ("fixed", "large")]
LEVELS = st.sampled_from([*zip(NESTINGS, NESTINGS, strict=True), *WIDER])


@settings(max_examples=150)
@given(st.lists(LEVELS, max_size=3), st.sampled_from(["string", "large_string", "string_view"]))
@example([("list", "fixed")], "string_view")
def test_values_survive_a_cast_and_a_pick_at_any_depth(levels, text):
    was, kind = (pa.struct({"t": each, "n": pa.list_(pa.null())}) for each in ("string", text))
    value = {"t": "a", "n": [None] * 4}
    for old, new in levels:
        was, kind, value = NESTINGS[old][0](was), NESTINGS[new][0](kind), NESTINGS[old][1](value)
    column = pa.chunked_array([pa.array([None, value, None, value], was)[1:]])

    cast = recast(column, kind)
    cast.validate(full=True)
    assert cast.type == kind
    assert cast.to_pylist() == [value, None, value]
    assert take_rows(pa.table({"c": cast}), [1, 0])["c"].to_pylist() == [None, value]
    assert digest_column(cast) == digest_column(pa.chunked_array([[value, None, value]], kind))


def test_a_map_keeps_its_values_whatever_its_writer_calls_them():
    item, rows = pa.struct({"a": pa.int8(), "b": pa.null()}), [[("k", {"a": 1, "b": None})]]
    was = pa.map_(pa.field("keys", pa.string(), nullable=False), pa.field("values", item))
    assert recast(pa.array(rows, was), pa.map_(pa.string(), item)).to_pylist() == rows


@pytest.mark.parametrize("options", [{}, {"batch_size": 1}, {"per_row": True}], ids=str)
def test_such_a_column_stays_whole_while_another_widens(project, options):
    project.data(*([{"n": n, "turns": TURNS}] * 2 for n in (0, 1)))
    project.map("def f(b): return {'half': [n / 2 if n else 0 for n in b['n']]}", **options)
    assert project.rows() == [{"n": n, "turns": TURNS, "half": n / 2} for n in (0, 0, 1, 1)]


def test_so_does_such_a_member_while_another_widens_between_files(project):
    rows = [{"chat": {"score": score, "turns": TURNS}} for score in (1, 0.5)]
    for number, row in enumerate(rows):
        pq.write_table(pa.Table.from_pylist([row]), project.root / f"{number}.parquet")
    assert project.source("*.parquet").rows() == rows


def test_and_on_the_side_of_a_join_that_lacks_some_keys(project):
    project.data([{"k": k} for k in range(3)], [{"k": k, "turns": TURNS} for k in (0, 2)])
    del project.settings["source"]
    project.configure(
        sources={n: {"splits": {"train": f"in/00{i}.jsonl"}} for i, n in enumerate("ab")},
        stages=[{"name": "both", "join": {"with": "b", "on": ["k"], "how": "left"}}],
    )
    assert [row["turns"] for row in project.rows()] == [TURNS, None, TURNS]


def test_so_do_nested_lists_of_fixed_size_on_that_side(project):
    grids = [[[n], [n + 1]] for n in (0, 2)]
    side = {"k": [0, 2], "grid": pa.array(grids, pa.list_(pa.list_(pa.int8(), 1), 2))}
    pq.write_table(pa.table(side), project.root / "side.parquet")
    project.data([{"k": k} for k in range(3)])
    del project.settings["source"]
    files = {"a": "in/*.jsonl", "b": "side.parquet"}
    project.configure(
        sources={name: {"splits": {"train": file}} for name, file in files.items()},
        stages=[{"name": "both", "join": {"with": "b", "on": ["k"], "how": "left"}}],
    )
    assert [row["grid"] for row in project.rows()] == [grids[0], None, grids[1]]
