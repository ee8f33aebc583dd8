"""`per_row`: whatever the history, the rows and their types are those of a clean build."""

import random
import shutil

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from shardline.stages.per_row import results
from shardline.store import Store

CODE = """
import numpy as np
import pyarrow as pa

def one(row):
    n = int(row["n"])
    def pick(*values):
        return values[n % len(values)]
    tags = list(row["tags"])
    made = {
        "number": pick(1, 0.5, None),
        "word": pick(None, None, "a", None),
        "items": pick([], [1], [None], [0.5, 1], None),
        "members": pick({"a": 1}, {"b": [], "a": None}, {"a": 0.5, "c": {"d": "x"}}, {}, None),
        "records": pick([{"a": 1}], [{"b": "x"}, {"a": 2}], []),
        "image": pick(np.ones((2, 2), "u1"), np.ones((3, 2), "u1"), None, np.ones((2, 3), "f4")),
        "images": pick([np.ones((2, 2))], [np.ones((1, 2))], None),
        "small": pick(row["small"], 7, 300, None, row["small"]),
        "text": None if row["text"] is None else len(row["text"]),
        "tags": pick(row["tags"], [*tags, 1], row["tags"], [*tags, 1000]),
    }
    return made | pick({}, {"rare": n}, {}, {"rarer": "x", "rare": 0.5})

def many(batch):
    columns = batch.to_pydict() if isinstance(batch, pa.Table) else batch
    rows = [one({name: columns[name][i] for name in columns}) for i in range(len(columns["n"]))]
    return {name: [row.get(name) for row in rows] for name in [*one_of_each(), "rare"]}

def one_of_each():
    return one({"n": 0, "small": 0, "text": None, "tags": []})

def in_place(batch):
    for i, n in enumerate(batch["n"]):
        if n % 3 == 0:
            batch["small"][i] = 300 if n % 2 else None
    return {"copy": batch["small"]}
"""
SCHEMA = pa.schema(
    {"n": pa.int64(), "small": pa.int8(), "text": pa.string(), "tags": pa.list_(pa.int8())}
)
WAYS = [
    {"map": "steps:one", "batched": False},
    {"map": "steps:one", "batched": False, "batch_format": "numpy", "reads": SCHEMA.names},
    {"map": "steps:many", "reads": SCHEMA.names},
    {"map": "steps:many", "batch_format": "arrow"},
    {"map": "steps:in_place", "reads": ["small", "n"]},
]


def build(project, numbers, way, store=".shardline", batch_size=100, **source):
    rows = [{"n": n, "small": n, "text": "x" * n, "tags": [1] * (n % 3)} for n in numbers]
    rows = [
        row | {"text": None} if row["n"] % 7 == 6 and "batched" not in way else row for row in rows
    ]
    pq.write_table(pa.Table.from_pylist(rows, SCHEMA), project.root / "in.parquet")
    stage = {"name": "m", "per_row": True, "batch_size": batch_size, **way}
    source["splits"] = {"train": "in.parquet"}
    project.write({"steps.py": CODE}).configure(store=store, source=source, stages=[stage])
    rows_run = project.materialize().stages[-1].rows_run
    manifest = Store(str(project.root / store)).latest("test", "m", "train")
    return (manifest.digest, str(project.open().to_arrow().schema), manifest.records), rows_run


def clean(project, numbers, way, **source):
    shutil.rmtree(project.root / "clean", ignore_errors=True)
    return build(project, numbers, way, "clean", **source)[0]


@pytest.mark.parametrize("way", WAYS, ids=str)
def test_types_narrow_when_the_rows_that_widened_them_are_gone(project, way):
    build(project, range(12), way)
    for numbers in ([0], [2], [3, 1]):
        assert build(project, numbers, way) == (clean(project, numbers, way), 0)


@pytest.mark.parametrize("way", WAYS[:-1], ids=str)
def test_the_rows_are_those_that_the_stage_gives_without_per_row(project, way):
    build(project, range(12), way, batch_size=5)
    with_it = project.open().to_arrow()
    build(project, range(12), way | {"per_row": False})
    assert with_it == project.open().to_arrow()


def test_small_integers_are_unsigned_only_beside_those_that_need_it(project):
    code = "def f(row): return {'x': {'hashes': [2 ** row['n']]}}"
    project.map(code, per_row=True, batched=False).data([{"n": 1}, {"n": 63}])
    assert [row["x"]["hashes"] for row in project.rows()] == [[2], [2**63]]
    assert project.data([{"n": 1}]).materialize().stages[-1].rows_run == 0
    assert project.table()["x"].type == pa.struct({"hashes": pa.list_(pa.int64())})


def test_results_that_outgrow_memory_and_a_shard_are_the_same(project, monkeypatch):
    monkeypatch.setattr("shardline.tables.writer.SHARD_BYTES", 400)
    numbers = [*range(11, -1, -1), 3]
    expected = clean(project, numbers, WAYS[0])
    monkeypatch.setattr(results, "HELD_BYTES", 0)
    monkeypatch.setattr(results, "WINDOW_BYTES", 300)
    build(project, range(9), WAYS[0], batch_size=2)
    assert build(project, numbers, WAYS[0]) == (expected, 3)


@pytest.mark.parametrize("seed", range(len(WAYS)))
def test_any_history_equals_a_clean_build(project, seed):
    draw, way = random.Random(seed), WAYS[seed % len(WAYS)]
    numbers, source, seen = draw.choices(range(30), k=10), {"shard_rows": 3}, set()
    is_whole = True
    for _ in range(4):
        batch_size = draw.choice([1, 2, 100])
        built, rows_run = build(project, numbers, way, batch_size=batch_size, **source)
        assert built == clean(project, numbers, way, **source)
        assert rows_run <= sum(n not in seen for n in numbers) or not is_whole
        seen.update(numbers)
        for change in draw.sample(["insert", "delete", "edit", "sort", "cut", "lose"], 2):
            at = draw.randrange(len(numbers))
            if change == "insert":
                numbers.insert(at, draw.randrange(30))
            elif change == "delete":
                numbers = numbers[:at] + numbers[at + 3 :] or [0]
            elif change == "edit":
                numbers[at] = draw.randrange(30)
            elif change == "sort":
                draw.shuffle(numbers)
            elif change == "cut":
                source = {
                    "shard_rows": draw.randint(2, 9),
                    "cuts": draw.choice(["rows", "content"]),
                }
            else:
                areas = ("blobs/*/*", "records/*/*", "shelves/*/*/*")
                for path in sorted(p for area in areas for p in project.store.glob(area)):
                    if draw.random() < 0.1:
                        path.unlink()
                is_whole = False
