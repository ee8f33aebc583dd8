import pytest

from shardline.tables.origins import RowSource

STEPS = """
def replace_all(batch):
    return {"n": [n + 0.0 for n in batch["n"]]}

def repeat(row):
    return [{"copy": copy} for copy in range(row["n"] % 3)]

def halve(batch):
    return {"n": batch["n"][::2]}
"""
REPLACE = {"map": "steps:replace_all", "remove_columns": ["k"]}
SOME = {"where": "n % 4 != 0"}


def traced(project, stages, split="train"):
    """`n` is 100 for each file before a row's own, plus its number there."""
    files = ([{"n": 100 * file + row, "k": row % 7} for row in range(1, 13)] for file in range(2))
    project.data(*files).write({"steps.py": STEPS})
    project.configure(
        source={"splits": {"train": "in/*.jsonl"}, "shard_rows": 5},
        stages=[{"name": f"s{number}", **stage} for number, stage in enumerate(stages)],
    ).materialize()
    data = project.open(split)
    assert len(data) > 1
    return [(row, data.source_of(number)) for number, row in enumerate(data)]


@pytest.mark.parametrize(
    ("stages", "split"),
    [
        ([SOME, REPLACE, {"where": "n % 3 != 0"}], "train"),
        ([{"dedup": {"key": ["k"]}}, {"holdout": {"key": ["n"], "fraction": 0.6}}], "validation"),
        ([{"map": "steps:repeat", "batched": False}, SOME], "train"),
        ([SOME, {"from": "source", **REPLACE}, {"concat": ["s1", "s0"], "label": "by"}], "train"),
        (
            [
                {"where": "n < 5"},
                {"group": {"by": ["k"], "aggregate": {"c": "count(*)"}}},
                {"from": "source", "join": {"with": "s1", "on": ["k"], "how": "inner"}},
            ],
            "train",
        ),
    ],
    ids=["filters and a map", "dedup and holdout", "repeats", "concat", "join"],
)
def test_every_row_leads_to_its_own_line(project, stages, split):
    for row, source in traced(project, stages, split):
        file, line = divmod(int(row["n"]), 100)
        assert source == RowSource(f"in/{file:03}.jsonl", line)


def test_a_batch_that_changes_its_length_leaves_only_the_file_known(project):
    for row, source in traced(project, [{"map": "steps:halve", "remove_columns": ["k"]}, SOME]):
        assert (source.file, source.row) == (f"in/{row['n'] // 100:03}.jsonl", None)
        assert "stage s0 changed the number of rows" in source.unknown


def test_a_group_has_no_one_file(project):
    stages = [{"group": {"by": ["k"], "aggregate": {"n": "sum(n)"}}}, SOME]
    sources = {source for _, source in traced(project, stages)}
    assert sources == {RowSource(None, None, "stage s0 makes each row from many")}


def test_an_image_is_its_own_file(project):
    project.write({f"in/{name}.png": name for name in ("cat/a", "cat/b", "dog/c")})
    source = {"splits": {"train": "in"}, "format": "images"}
    stages = [{"name": "some", "where": "path != 'cat/a.png'"}]
    project.configure(source=source, stages=stages).materialize()
    assert [project.open().source_of(row).file for row in (0, -1)] == [
        "in/cat/b.png",
        "in/dog/c.png",
    ]
