"""Arrow has several layouts for the same values. What follows a map does not depend on them."""

import pyarrow as pa
import pytest

import shardline
from shardline import DataError
from shardline.formats.arrays import take_rows

STEPS = """
    import pyarrow as pa, pyarrow.compute as pc

    def lay_out(batch, layout):
        text = batch["text"].combine_chunks().cast(layout)
        ends = range(len(text) + 1)
        return {
            "text": text,
            "list": pa.LargeListArray.from_arrays(ends, text),
            "struct": pa.StructArray.from_arrays([text], ["a"], mask=text.is_null()),
            "category": text.dictionary_encode(),
        }

    def is_odd(batch):
        return [n % 2 == 1 for n in batch["n"]]

    def count(batch):
        return {"words": [len((text or "").split()) for text in batch["text"]]}

    def twice(row):
        return [row, row]

    def unstorable(batch, layout):
        n = batch["n"].combine_chunks()
        runs = pc.run_end_encode(n)
        return {"c": {
            "runs": runs,
            "nested": pa.StructArray.from_arrays([runs], ["a"]),
            "lists": pa.array([[1]] * len(n), pa.list_view(pa.int64())),
            "union": pa.UnionArray.from_sparse(pa.array([0] * len(n), pa.int8()), [n]),
        }[layout]}
"""
TEXTS = ["one long text of many words", "", "one long text of many words", None, "the exam", "é"]
STAGES = [
    {"where": "n % 2 = 1 and text is not null"},
    {"filter": "steps:is_odd"},
    {"dedup": {"key": ["text"]}},
    {"dedup": {"near": "text"}},
    {"decontaminate": {"column": "text", "against": {"from": "exam", "split": "train"}}},
    {"join": {"with": "exam", "on": ["text"], "how": "left"}},
    {"concat": ["laid", "exam"]},
    {"group": {"by": ["text"], "aggregate": {"rows": "count(*)"}}},
    {"check": {"unique": ["n"], "rules": {"short": "text is null or length(text) < 99"}}},
    {"holdout": {"key": "text", "fraction": 0.5}},
    {"map": "steps:count", "batch_format": "numpy"},
    {"map": "steps:count", "reads": ["text"], "per_row": True},
    {"map": "steps:twice", "batched": False},
]


@pytest.fixture
def texts(project):
    project.data([{"n": n, "text": text} for n, text in enumerate(TEXTS)])
    project.write({"steps.py": STEPS, "exam.jsonl": '{"text": "the exam", "mark": 1}\n'})
    del project.settings["source"]
    files = {"raw": "in/*.jsonl", "exam": "exam.jsonl"}
    return project.configure(sources={n: {"splits": {"train": f}} for n, f in files.items()})


def laid_out(function, layout):
    settings = {"map": f"steps:{function}", "args": {"layout": layout}, "batch_format": "arrow"}
    return {"name": "laid", **settings}


@pytest.mark.parametrize("stage", STAGES, ids=lambda stage: next(iter(stage)))
def test_a_stage_makes_the_same_of_views_as_of_text(texts, stage):
    def result(layout):
        texts.configure(stages=[laid_out("lay_out", layout), {"name": "next", **stage}])
        rows, data = texts.rows(), texts.open()
        assert rows
        return rows, data[::-2], data.dropped().to_pylist()

    assert result("string_view") == result("string")
    assert texts.plan().is_cached


def test_views_are_stored_as_views_and_can_be_served(texts, tmp_path):
    counting = {"name": "counted", "map": "steps:count"}
    texts.configure(stages=[laid_out("lay_out", "string_view"), counting])
    assert texts.table().schema.field("text").type == pa.string_view()
    served = shardline.load_bundle(shardline.bundle(texts.config, tmp_path / "bundle"))
    assert served.transform({"n": [1], "text": ["a b"]})["words"] == [2]


@pytest.mark.parametrize("view", [pa.string_view(), pa.binary_view()], ids=str)
def test_rows_are_picked_from_views_at_any_depth(view):
    values = {
        pa.list_(pa.list_(view, 1), 2): lambda text: [[text], [None]],
        pa.map_(pa.string(), view): lambda text: [("key", text)],
        pa.list_(pa.struct({"a": view})): lambda text: [{"a": text}, None],
    }
    for kind, make in values.items():
        table = pa.table({"c": pa.array([*map(make, "abc"), None], kind)})[1:]
        picked = take_rows(table, [2, 1, 0])
        assert picked.schema == table.schema
        assert picked.to_pylist() == table.to_pylist()[::-1]


@pytest.mark.parametrize(
    ("layout", "advice"),
    [
        ("runs", "run_end_decode"),
        ("nested", "run_end_decode"),
        ("lists", "plain list"),
        ("union", "a column of its own"),
    ],
)
def test_a_layout_that_cannot_be_stored_is_refused_with_the_conversion(texts, layout, advice):
    texts.configure(stages=[laid_out("unstorable", layout)])
    with pytest.raises(DataError, match=f"Stage laid .*column 'c' is .*cannot be stored.*{advice}"):
        texts.materialize()
