import subprocess
import sys

import numpy as np
import pyarrow as pa
import pyarrow.csv
import pyarrow.parquet as pq
import pytest

from shardline.tables.cuts import cut_by_content
from tests.projects import jsonl

ROWS, MOST = 20_000, 1000
FIRST_COLUMNS = {
    "sorted": lambda ids: pa.array(ids),
    "constant": lambda ids: pa.array(np.zeros(len(ids))),
    "null": lambda ids: pa.nulls(len(ids), pa.string()),
    "few": lambda ids: pa.array(ids % 3 == 0),
    "text": lambda ids: pa.array(ids).cast(pa.string()),
}


def shards(table):
    """Each as the ids of its rows."""
    found = []
    while len(table):
        count = cut_by_content(table[:MOST]) if len(table) > MOST else len(table)
        found.append(table["id"][:count].to_numpy().tobytes())
        table = table[count:]
    return found


@pytest.mark.parametrize("first", FIRST_COLUMNS.values(), ids=list(FIRST_COLUMNS))
def test_an_inserted_or_deleted_row_changes_one_or_two_shards(first):
    ids = np.arange(ROWS)
    before = shards(pa.table({"first": first(ids), "id": ids}))
    assert all(MOST / 8 < len(shard) / 8 <= MOST for shard in before[:-1])
    for place in range(3, ROWS, 2221):
        for edited in (np.insert(ids, place, ROWS + place), np.delete(ids, place)):
            after = shards(pa.table({"first": first(edited), "id": edited}))
            assert len(set(after) - set(before)) in (1, 2)


def test_texts_that_differ_only_after_a_long_prefix_are_cut_by_content():
    table = pa.table({"text": ["x" * 300 + str(number) for number in range(MOST + 1)]})
    assert cut_by_content(table[:MOST]) == cut_by_content(table[1:]) + 1


def test_identical_rows_fill_their_shards():
    assert cut_by_content(pa.table({"a": [1] * MOST, "b": ["same"] * MOST})) == MOST


def test_an_edit_to_a_later_column_moves_no_cut():
    ids = np.arange(ROWS)
    assert shards(pa.table({"id": ids, "v": ids})) == shards(pa.table({"id": ids, "v": ids * 0.5}))


def test_csv_json_lines_and_parquet_give_the_same_shards(project):
    table = pa.table({"text": [f"row {number}" for number in range(300)], "n": range(300)})
    pyarrow.csv.write_csv(table, project.root / "a.csv")
    pq.write_table(table, project.root / "a.parquet", row_group_size=70)
    project.write({"a.jsonl": jsonl(table.to_pylist())})
    splits = {name: f"a.{name}" for name in ("csv", "jsonl", "parquet")}
    project.configure(source={"splits": splits, "cuts": "content", "shard_rows": 50}).materialize()
    csv, *others = ([s.digest for s in project.open(name).manifest.shards] for name in splits)
    assert len(csv) > 6
    assert others == [csv, csv]


def test_cutting_plain_columns_does_not_import_numba(project):
    project.data([{"kind": "a", "n": number} for number in range(100)])
    project.configure(source={**project.settings["source"], "cuts": "content", "shard_rows": 20})
    code = (
        "import shardline, sys; shardline.materialize(sys.argv[1]); print('numba' in sys.modules)"
    )
    assert subprocess.check_output([sys.executable, "-c", code, project.config]) == b"False\n"
