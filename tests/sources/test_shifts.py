import pytest

ROWS = [{"n": n, "v": n % 2} for n in range(50)]
NEW = {"n": -1, "v": 0}


@pytest.mark.parametrize(
    ("rows", "shifts"),
    [
        ([*ROWS[:3], NEW, *ROWS[3:]], True),
        ([*ROWS[:12], *ROWS[14:]], True),
        ([*ROWS, NEW], False),
        ([*ROWS[:10], NEW, *ROWS[11:]], False),
        ([row | {"v": 7} for row in ROWS], False),
        (ROWS[:25], False),
        (ROWS[10:], False),
    ],
    ids=["insert", "delete", "append", "in place", "column", "cut short", "whole shard"],
)
def test_content_cuts_are_suggested_only_when_later_shards_shift(project, rows, shifts):
    project.configure(source={"splits": {"train": "in/*.jsonl"}, "shard_rows": 10})
    project.data(ROWS).materialize()
    for report in (project.data(rows).plan(), project.materialize()):
        assert ["cuts: content" in text for text in report.warnings] == [True] * shifts
