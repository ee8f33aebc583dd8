"""`filter` and `where` pick rows, say which they dropped, and copy none."""

import json

import pytest

from shardline import ConfigError, DataError, StageError
from shardline.formats import sql
from tests.projects import ran

ROWS = [{"id": i, "Text": text} for i, text in enumerate(["a", "bbb", None, "cccc", "", "ddd"])]
LONG = {
    "where": {"where": "length(text) >= 3"},
    "chained": {"where": "text.trim().length() >= 3"},
    "python": {"filter": "steps:python", "reads": ["Text"]},
    "numpy": {"filter": "steps:numpy", "batch_format": "numpy", "batch_size": 2},
    "arrow": {"filter": "steps:arrow", "batch_format": "arrow"},
    "by row": {"filter": "steps:row", "batched": False},
}
CODE = """
    import numpy as np, pyarrow.compute as pc
    def row(r): return len(r["Text"] or "") >= 3
    def python(b): return [row({"Text": text}) for text in b["Text"]]
    def numpy(b): return np.array(python(b))
    def arrow(b): return pc.greater_equal(pc.utf8_length(b["Text"]), 3)
    def fragile(b): return [len(text) >= 3 for text in b["Text"]]
    def double(b): return {"twice": [2 * id_ for id_ in b["id"]]}
"""


@pytest.fixture
def staged(project):
    project.data(ROWS[:4], ROWS[4:5], ROWS[5:]).write({"steps.py": CODE})
    return lambda *stages: project.configure(
        stages=[{"name": f"s{number}", **stage} for number, stage in enumerate(stages)]
    )


@pytest.mark.parametrize("stage", LONG.values(), ids=LONG)
def test_rows_are_kept_or_dropped_with_a_reason(staged, stage):
    project = staged(stage).configure(export=["tfrecord"])
    assert project.plan().stages[1].rows_dropped is None
    for _ in range(2):
        assert [s.rows_dropped for s in project.materialize().stages] == [0, 3, 0]
    assert project.rows() == [ROWS[1], ROWS[3], ROWS[5]]
    reason = stage.get("filter") or f"where {stage['where']}"
    expected = [ROWS[at] | {"_reason": reason} for at in (0, 2, 4)]
    assert project.open().dropped().to_pylist() == expected
    assert project.open(stage="source").dropped().to_pylist() == []


def test_filters_and_maps_stack(staged):
    double = {"map": "steps:double", "reads": ["id"]}
    project = staged({"where": "id > 0"}, double, {"where": "twice != 4"}, LONG["python"])
    assert project.rows() == [ROWS[at] | {"twice": 2 * at} for at in (1, 3, 5)]
    assert project.open(stage="s2").dropped()["twice"].to_pylist() == [4]


def test_an_edit_to_a_dropped_row_stops_at_the_filter(staged):
    project = staged(LONG["where"], {"map": "steps:double"})
    project.materialize()
    project.data([{"id": 9, "Text": "z"}, {"id": 8, "Text": "y"}, *ROWS[1:4]])
    assert ran(project.materialize()) == {"source": 1, "s0": 1}


def test_a_filter_that_drops_nothing_reruns_nothing_after_it(staged):
    staged({"map": "steps:double"}).materialize()
    assert ran(staged({"where": "true"}, {"map": "steps:double"}).materialize()) == {"s0": 3}


def test_a_column_of_nulls_drops_every_row(project):
    project.data([{"flag": None, "_reason": "own"}]).configure(
        stages=[{"name": "s", "where": "flag"}]
    )
    assert project.rows() == []
    assert project.open().dropped().to_pylist() == [
        {"flag": None, "_reason_": "own", "_reason": "where flag"}
    ]


def test_a_filter_copies_no_rows(project):
    project.data([{"id": i, "text": f"{i:500}"} for i in range(400)]).materialize()
    before = set(project.store.glob("blobs/*/*"))
    project.configure(stages=[{"name": "even", "where": "id % 2 = 0"}]).materialize()
    [added] = set(project.store.glob("blobs/*/*")) - before
    assert added.stat().st_size < 500


def test_rows_that_a_filter_fails_on_are_set_aside_whole(staged):
    project = staged({"filter": "steps:fragile", "reads": ["Text"], "max_bad_rows": 1})
    assert project.rows() == [ROWS[1], ROWS[3], ROWS[5]]
    assert project.open().dropped()["id"].to_pylist() == [0, 4]
    assert project.open().set_aside().drop_columns("_error").to_pylist() == [ROWS[2]]


@pytest.mark.parametrize(
    ("result", "message"),
    [
        ("True", "returned bool"),
        ("b", "returned Batch"),
        ("b['id']", "type int64"),
        ("[None] * len(b['id'])", "None for a row"),
        ("[True] * 9", "9 values for 4 rows"),
    ],
)
def test_anything_but_a_boolean_for_each_row_is_an_error(staged, result, message):
    project = staged({"filter": "steps:f", "max_bad_rows": 99})
    with pytest.raises(StageError, match=message):
        project.write({"steps.py": f"def f(b): return {result}"}).materialize()


@pytest.mark.parametrize(
    ("condition", "message"),
    [
        ("id >", "not a SQL expression"),
        ("id > 1; drop table input", "one SQL expression"),
        ("true) from input union select (true", "not a SQL expression"),
        ("id in (select 1 from read_text('x'))", "a subquery"),
        ("row_number() over () < 3", "a window function"),
        ("random() < 0.5", r"random\(\) can give another value"),
        ("now() > DATE '2024-01-01'", r"now\(\) can give"),
        ("current_date > DATE '2024-01-01'", "current_date can give"),
        ("id.age() is null", r"age\(\) can give"),
        ("id > avg(id)", "failed|sums rows up"),
        ("max(id) > 1", "sums rows up"),
        ("pg_postmaster_start_time() is null", "can give another value"),
        ("hash(input) % 2 = 0", "input"),
        ("id + 1", "gives int64, and not true or false"),
        ("txt = ''", "txt.*The columns here are: id, Text"),
    ],
)
def test_sql_is_one_steady_condition_on_a_row(staged, condition, message):
    with pytest.raises(ConfigError, match=message):
        staged({"where": condition}).materialize()


def test_every_function_that_duckdb_calls_volatile_is_refused():
    query = "SELECT DISTINCT function_name FROM duckdb_functions() WHERE stability = 'VOLATILE'"
    with sql.connection() as database:
        names = {name for (name,) in database.sql(query).fetchall()} - {"error"}
    assert "random" in names
    for name in names:
        with pytest.raises(ConfigError, match="can give another value"):
            sql.parse(f"{name}()")


def test_a_value_that_sql_fails_on_is_located(staged):
    with pytest.raises(DataError, match=r"rows 1 to 4 of in/000\.jsonl.*Could not convert"):
        staged({"where": "text::int > 1"}).materialize()


def test_the_terminal_shows_counts_and_samples(staged, capsys):
    from shardline.cli.commands.show import show
    from shardline.cli.summary import print_report

    project = staged(LONG["where"])
    print_report(project.materialize(), as_json=False)
    assert "Dropped by s0 (train): 3 rows" in capsys.readouterr().out
    show(str(project.config), json=True)
    card = json.loads(capsys.readouterr().out)
    assert (card["rows_dropped"], card["samples_dropped"][0]["Text"]) == (3, "a")
