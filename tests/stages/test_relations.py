"""`join` and `group` give what SQL gives, in a fixed order."""

import random
from uuid import UUID

import duckdb
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from shardline import ConfigError, DataError
from shardline.tables import exchange
from tests.projects import jsonl, ran

chance = random.Random(0)
KEYS = [None, 1, 2, 3, 4, 5]
USERS = [{"u": u, "k": chance.choice(KEYS), "c": chance.choice("ab")} for u in range(30)]
EVENTS = [
    {
        "e": e,
        "k": chance.choice(KEYS[:4]),
        "c": chance.choice("ab"),
        "x": chance.choice([None, 0.5, 7]),
    }
    for e in range(20)
]
JOINED = {
    "left": "SELECT l.*, e, x FROM l LEFT JOIN r USING (k, c) ORDER BY u, e",
    "inner": "SELECT l.*, e, x FROM l JOIN r USING (k, c) ORDER BY u, e",
    "semi": "SELECT * FROM l SEMI JOIN r USING (k, c) ORDER BY u",
    "anti": "SELECT * FROM l ANTI JOIN r USING (k, c) ORDER BY u",
}


def in_sql(query):
    with duckdb.connect() as database:
        database.register("l", pa.Table.from_pylist(USERS))
        database.register("r", pa.Table.from_pylist(EVENTS))
        return database.sql(query).to_arrow_table().to_pylist()


@pytest.fixture
def tables(project):
    del project.settings["source"]
    sources = {n: {"splits": {"train": f"{n}.jsonl"}, "shard_rows": 8} for n in ("users", "events")}
    project.write({"users.jsonl": jsonl(USERS), "events.jsonl": jsonl(EVENTS)})
    return project.configure(sources=sources)


def joining(project, **options):
    join = {"with": "events", "on": ["k", "c"], **options}
    return project.configure(stages=[{"name": "j", "join": join}])


@pytest.mark.parametrize("how", JOINED)
def test_a_join_is_that_of_sql(tables, partitions, how):
    assert joining(tables, how=how).rows() == in_sql(JOINED[how])
    lost = {"left": [], "anti": in_sql(JOINED["semi"])}.get(how, in_sql(JOINED["anti"]))
    assert tables.open().dropped().drop_columns("_reason").to_pylist() == lost
    counts = tables.materialize().stages[-1].counts
    assert counts["rows unmatched"] == len(in_sql(JOINED["anti"]))
    if how in ("left", "inner"):
        several = "SELECT u FROM l JOIN r USING (k, c) GROUP BY u HAVING count(*) > 1"
        assert counts["rows multiplied"] == len(in_sql(several))


def test_an_edit_to_the_other_side_reruns_later_stages_only_where_it_shows(tables):
    names = [{"u": u, "name": f"n{u}"} for u in range(30)]
    tables.write({"events.jsonl": jsonl(names), "steps.py": "def f(b): return b"})
    joining(tables, on="u").settings["stages"].append({"name": "m", "map": "steps:f"})
    tables.configure().materialize()
    tables.edit("events.jsonl", '"n9"', '"other"')
    assert ran(tables.materialize())["m"] == 1


def test_a_side_with_one_split_serves_all(tables):
    cut = {"name": "cut", "holdout": {"where": "u >= 20"}}
    joining(tables).configure(stages=[cut, *tables.settings["stages"]])
    assert tables.rows() + tables.rows("validation") == in_sql(JOINED["left"])
    assert min(row["u"] for row in tables.rows("validation")) == 20


def test_an_empty_side_still_gives_its_columns(tables):
    none = {"name": "none", "from": "events", "where": "false"}
    join = {"name": "j", "from": "users", "join": {"with": "none", "on": ["k", "c"]}}
    assert tables.configure(stages=[none, join]).rows() == [
        u | {"e": None, "x": None} for u in USERS
    ]
    assert any("no row of train has a match" in text for text in tables.plan().warnings)


def test_integer_keys_of_two_widths_match(tables):
    tables.settings["sources"]["events"]["types"] = {"k": "int8"}
    assert joining(tables).rows() == in_sql(JOINED["left"])


@pytest.mark.parametrize(
    ("on", "types", "message"),
    [
        ("k", {}, "both sides have the column 'c'"),
        (["k", "c"], {"k": "string"}, "the key 'k' is int64 here and string in events"),
        (["k", "c"], {"k": "float64"}, "the key 'k' is int64 here and double in events"),
        ("u", {}, "for events, names 'u'"),
    ],
)
def test_a_join_that_cannot_work_is_refused_by_name(tables, on, types, message):
    tables.settings["sources"]["events"]["types"] = types
    with pytest.raises(ConfigError, match=message):
        joining(tables, on=on).materialize()


def grouping(project, by=("k",), **aggregate):
    group = {"by": by, "aggregate": aggregate}
    return project.configure(stages=[{"name": "g", "from": "events", "group": group}])


@pytest.mark.parametrize(
    "other",
    [
        "list(e)",
        "count(distinct c)",
        "AVG (x) filter (e > 3)",
        "max(c)",
        "max(e, 3)",
        "e.min(3)",
        "c.max()",
        "min(if(c = 'b', 'B', c) collate nocase)",
    ],
)
def test_a_group_is_that_of_sql(tables, partitions, other):
    aggregate = {
        "s": "sum(x)",
        "n": "count(*)",
        "xs": "count(x)",
        "total": "sum(e)",
        "all": other,
    }
    table = grouping(tables, **aggregate).table()
    listed = ", ".join(f'{text} AS "{name}"' for name, text in aggregate.items())
    expected = in_sql(f"SELECT k, {listed} FROM r GROUP BY k ORDER BY k")
    is_ordered = len(EVENTS) < exchange.PARTITION_ENTRIES
    assert (table if is_ordered else table.sort_by("k")).to_pylist() == expected
    assert table.schema.field("total").type == pa.int64()
    assert tables.plan().is_cached


@pytest.mark.parametrize(("text", "shards"), [("avg(e)", 1), ("median(e)", 3)])
def test_an_edit_costs_one_shard_where_partial_results_can_be_merged(tables, text, shards):
    grouping(tables, a=text).materialize()
    tables.edit("events.jsonl", '"e": 19', '"e": 99')
    assert ran(tables.materialize())["g"] == shards


@pytest.mark.parametrize(
    "stage", [{"join": {"with": "b", "on": "id"}}, {"concat": ["a", "b"]}], ids=str
)
def test_a_plan_does_not_judge_types_that_an_unread_file_may_change(project, stage):
    del project.settings["source"]
    project.write({"a1.csv": "id\n1\n", "a2.csv": "id\nx\n", "b.csv": "id\nx\n"})
    sources = {name: {"splits": {"train": f"{name}*.csv"}} for name in "ab"}
    project.configure(sources=sources, stages=[{"name": "s", **stage}]).materialize()
    assert {"id": "y"} in project.write({"a2.csv": "id\ny\n"}).rows()


def test_columns_are_kept_through_an_empty_input(tables):
    stages = [
        {"name": "none", "from": "events", "where": "false"},
        {"name": "j", "join": {"with": "users", "on": ["k", "c"], "how": "inner"}},
        {"name": "g", "group": {"by": "u", "aggregate": {"spent": "sum(x)"}}},
        {"name": "all", "concat": ["users", "g"]},
    ]
    assert tables.configure(stages=stages).rows() == [user | {"spent": None} for user in USERS]


@pytest.mark.parametrize(
    ("stage", "rows"),
    [
        ({"join": {"with": "none", "on": "k", "how": "anti"}}, USERS),
        ({"from": "none", "join": {"with": "users", "on": "k"}}, []),
        ({"from": "none", "group": {"by": "k", "aggregate": {"spent": "sum(x)"}}}, []),
    ],
)
def test_the_types_of_a_csv_file_without_rows_are_not_judged(tables, stage, rows):
    tables.write({"none.csv": "k,x\n"}).settings["sources"]["none"] = {"splits": {"train": "*.csv"}}
    assert tables.configure(stages=[{"name": "s", **stage}]).rows() == rows
    assert tables.plan().is_cached


def test_rows_are_grouped_by_a_uuid(project):
    low, high = UUID(int=1), UUID(int=1 << 127)
    keys = pa.array([high.bytes, None, low.bytes, high.bytes], pa.uuid())
    pq.write_table(pa.table({"k": keys}), project.root / "ids.parquet")
    stage = {"name": "g", "group": {"by": "k", "aggregate": {"n": "count(*)"}}}
    table = project.source("ids.parquet").configure(stages=[stage]).table()
    assert table.to_pydict() == {"k": [low, high, None], "n": [1, 2, 1]}


def test_a_group_depends_only_on_the_columns_that_it_names(tables):
    grouping(tables, n="count(x)").materialize()
    tables.write({"events.jsonl": jsonl(row | {"e": 0} for row in EVENTS)})
    assert set(ran(tables.materialize())) == {"events"}


def test_names_stay_text_in_sql(project):
    odd = 'a"; drop table input; --'
    project.data([{odd: "x'y"}, {odd: "x'y"}])
    project.configure(stages=[{"name": "g", "group": {"by": odd, "aggregate": {'n"': "count(*)"}}}])
    assert project.rows() == [{odd: "x'y", 'n"': 2}]


@pytest.mark.parametrize(
    ("text", "error", "message"),
    [
        ("x", ConfigError, "GROUP BY"),
        ("sum(y)", ConfigError, "The columns here are: e, k, c, x"),
        ("sum(random())", ConfigError, "another value in each run"),
        ("sum(e + 9223372036854775000)", DataError, "'a' is too large for int64"),
    ],
)
def test_a_bad_aggregate_is_refused(tables, text, error, message):
    with pytest.raises(error, match=message):
        grouping(tables, a=text).materialize()
