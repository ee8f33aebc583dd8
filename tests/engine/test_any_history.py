"""Whatever happened to a store before, a run gives what a build from nothing gives."""

import random
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from unittest.mock import patch

import pytest
from hypothesis import Phase, given, settings
from hypothesis import strategies as st

import shardline
from shardline.api.gc import gc
from shardline.tables import exchange
from tests.projects import Project, jsonl
from tests.waiting import wait_until

STEPS = """
    from helpers import shift

    def spread(batch, copies):
        return {"v": [shift(v) for v in batch["v"] if v != 2 for _ in range(copies)]}

    class Total:
        def partial(self, batch):
            return sum(batch["v"])

        def merge(self, parts):
            return sum(parts)

    def mark(batch, total, rng):
        return {"odd": [total % 2] * len(batch["v"]), "noise": rng.random(len(batch["v"]))}

    def score(batch):
        return {"score": [shift(v) if v else None for v in batch["v"]]}

    def is_short(batch):
        return [len(text) < 6 for text in batch["text"]]
"""
AGAINST = {"column": "text", "against": {"from": "side"}, "ngram": 2}
SUMS = {"by": ["text"], "aggregate": {"sum": "sum(v / 10)", "rows": "count(*)"}}
GRAPHS = {
    "a chain": [
        {"map": "steps:spread", "args": {"copies": 2}, "remove_columns": "text", "batch_size": 2},
        {"name": "total", "fit": "steps:Total"},
        {"map": "steps:mark", "uses": ["total"]},
        {"holdout": {"key": "v", "fraction": 0.3}},
    ],
    "columns": [
        {"name": "some", "where": "v != 1"},
        {"concat": ["side", "some"], "label": "origin"},
        {"map": "steps:score", "reads": ["v"], "per_row": True},
        {"filter": "steps:is_short", "reads": ["text"], "per_row": True},
        {"name": "total", "fit": "steps:Total", "reads": ["v"]},
        {"map": "steps:mark", "reads": ["v"], "uses": ["total"], "batch_size": 2},
    ],
    "a corpus": [
        {"dedup": {"key": ["text", "v"]}},
        {"check": {"rules": {"low": "v < 3"}, "unique": ["v"], "warn": ["low", "unique"]}},
        {"decontaminate": AGAINST},
        {"dedup": {"near": "text", "ngram": 1}},
    ],
    "tables": [
        {"name": "sums", "group": SUMS},
        {"from": "main", "join": {"with": "sums", "on": ["text"]}},
        {"join": {"with": "side", "on": ["text"], "how": "anti"}},
        {"holdout": {"where": "rows > 1"}},
    ],
}

row = st.fixed_dictionaries(
    {
        "v": st.sampled_from([0, 1, 2, 3, 0.5]),
        "text": st.sampled_from(["a", "A!", "a b", "b a", "a b c d", "c"]),
    }
)
file, place = st.sampled_from(["in/a", "in/a", "in/b", "side"]), st.integers(0, 99)
edits = st.one_of(
    st.tuples(st.just("insert"), file, place, st.lists(row, min_size=1, max_size=4)),
    st.tuples(st.just("delete"), file, place),
    st.tuples(st.just("sort"), file, st.sampled_from(["v", "text"])),
    st.tuples(st.just("fill"), file, st.sampled_from([{"v": 3}, {"text": "c"}])),
    st.tuples(st.just("code"), st.sampled_from(["v * 1", "v + 1", "v / 2"])),
    st.tuples(st.just("cuts"), st.sampled_from(["rows", "content"]), st.integers(2, 4)),
    st.tuples(st.just("skip"), st.booleans()),
    st.tuples(st.just("lose"), place),
    st.tuples(st.just("gc")),
)


class History:
    def __init__(self, root, stages):
        self.project = Project(root).write({"steps.py": STEPS})
        del self.project.settings["source"]
        self.stages = [{"name": f"s{number}", **stage} for number, stage in enumerate(stages)]
        self.files = {"in/0": [{"v": 3, "text": "a"}], "side": [{"v": 0, "text": "c d"}]}
        self.files["in/a"] = [{"v": v % 4, "text": "a b c"[: v % 6 | 1]} for v in range(7)]
        self.code("v + 0")
        self.cuts("rows", 3)
        self.skip(False)

    def insert(self, name, place, rows):
        own = self.files.setdefault(name, [])
        own[place % (len(own) + 1) : place % (len(own) + 1)] = rows

    def delete(self, name, place):
        if len(own := self.files.get(name, [])) > 1:
            del own[place % len(own)]
        elif name != "side":
            self.files.pop(name, None)
            (self.project.root / f"{name}.jsonl").unlink(missing_ok=True)

    def sort(self, name, column):
        self.files.get(name, []).sort(key=lambda row: row[column], reverse=True)

    def fill(self, name, values):
        own = self.files.get(name, [])
        own[:] = [row | values for row in own]

    def code(self, expression):
        self.project.write({"helpers.py": f"def shift(v): return {expression}"})

    def cuts(self, cuts, rows):
        splits = {"main": "in/*", "side": "side.jsonl"}
        options = {"cuts": cuts, "shard_rows": rows}
        self.project.configure(
            sources={name: {"splits": {"train": path}, **options} for name, path in splits.items()}
        )

    def skip(self, some):
        first = [{"name": "first", "where": "text != 'a b'"}] * some
        self.project.configure(stages=first + self.stages)

    def lose(self, place):
        stored = sorted(
            [*self.project.store.glob("blobs/*/*"), *self.project.store.glob("records/*/*")]
        )
        stored[place * len(stored) // 100].unlink()

    def gc(self):
        gc(self.project.config, keep=1, unfinished_days=0)

    def build(self, store):
        self.project.write({f"{name}.jsonl": jsonl(rows) for name, rows in self.files.items()})
        planned = self.project.plan({"store": store})
        report = self.project.materialize({"store": store})
        assert planned.is_cached == report.is_cached
        built = [shardline.Dataset.open(s.manifest) for s in report.stages if s.name != "total"]
        return [(d.digest, d.to_arrow(), d.dropped()) for d in built]


@pytest.mark.parametrize("stages", GRAPHS.values(), ids=GRAPHS)
@settings(max_examples=4, phases=[Phase.generate])
@given(st.lists(edits, min_size=4, max_size=4))
def test_any_history_of_edits_gives_the_rows_of_a_build_from_nothing(stages, changes):
    with tempfile.TemporaryDirectory() as folder, patch.object(exchange, "PARTITION_ENTRIES", 64):
        history = History(Path(folder), stages)
        history.build(".shardline")
        for number, (kind, *arguments) in enumerate(changes):
            getattr(history, kind)(*arguments)
            built = history.build(".shardline")
            if number % 2:
                assert built == history.build(f"clean-{number}")


def test_a_run_killed_twenty_times_redoes_only_the_shards_in_flight(project, tmp_path):
    log = tmp_path / "calls"
    log.touch()
    code = f"""
        import time
        def f(batch, rng):
            with open({str(log)!r}, "a") as log:
                log.write(".")
            time.sleep(0.004)
            return {{"w": rng.random(len(batch["v"]), "float32")}}
    """
    project.data(*([{"v": v}] * 50 for v in range(150))).map(code).configure(export=["tfrecord"])
    command = [sys.executable, "-c", "import shardline; shardline.materialize('pipeline.yaml')"]
    chance = random.Random(0)
    for _ in range(20):
        goal = len(list(project.store.glob("records/*/*"))) + chance.randint(1, 20)
        with subprocess.Popen(command, cwd=project.root) as run:
            wait_until(lambda n=goal: len(list(project.store.glob("records/*/*"))) >= n, alive=run)
            time.sleep(chance.random() / 200)
            run.kill()
    report = project.materialize()
    assert 150 <= log.stat().st_size <= 150 + 20
    clean = project.materialize({"store": "clean"})
    assert [Path(s.manifest).name for s in report.stages] == [
        Path(s.manifest).name for s in clean.stages
    ]
