"""How many rows reach an expensive stage after each kind of change, counted by the stage itself."""

import csv
import json
import random
import tempfile
from collections.abc import Callable, Iterator
from pathlib import Path

import shardline
from benchmarks import corpus
from benchmarks.results import Figure

ROWS = 20_000
SHARD_ROWS = 1_000

STEPS = """
def score(batch, log):
    with open(log, "a") as file:
        print(len(batch["text"]), file=file)
    return {"score": [len(text) for text in batch["text"]]}
"""
KEYS = {
    "no new key": ({}, {}),
    "`reads`": ({}, {"reads": ["text"]}),
    "`cuts: content`": ({"cuts": "content"}, {}),
    "`reads` and `per_row`": ({}, {"reads": ["text"], "per_row": True}),
}


class Job:
    def __init__(self, folder: Path, source: dict, stage: dict) -> None:
        self.root, self.log = folder / "project", folder / "log"
        texts = corpus.queries(ROWS)["text"].to_pylist()
        self.rows = [[id_, f"{text} ({id_})", "a"] for id_, text in enumerate(texts)]
        self.source = {"splits": {"train": "rows.csv"}, "shard_rows": SHARD_ROWS, **source}
        args = {"log": str(self.log)}
        self.stages = [{"name": "score", "map": "steps:score", "args": args, **stage}]
        self.root.mkdir()
        (self.root / "steps.py").write_text(STEPS)

    def run(self) -> int:
        with (self.root / "rows.csv").open("w", newline="") as file:
            csv.writer(file).writerows([["id", "text", "note"], *self.rows])
        config = {"name": "job", "cluster": "inline", "source": self.source, "stages": self.stages}
        (self.root / "job.yaml").write_text(json.dumps(config))
        self.log.write_text("")
        shardline.materialize(self.root / "job.yaml")
        return sum(map(int, self.log.read_text().split()))


def edit_notes(job: Job) -> None:
    job.rows = [[id_, text, "b"] for id_, text, _ in job.rows]


CHANGES: dict[str, Callable[[Job], None]] = {
    "an unread column is edited": edit_notes,
    "one row is inserted near the top": lambda job: job.rows.insert(10, [ROWS, "new", "a"]),
    "the file is sorted another way": lambda job: random.Random(0).shuffle(job.rows),
    "a filter is added before": lambda job: job.stages.insert(
        0, {"name": "f", "where": "id % 2 = 0"}
    ),
    "`batch_size` is lowered": lambda job: job.stages[0].update(batch_size=100),
}


def measure() -> Iterator[Figure]:
    for change, make in CHANGES.items():
        for keys, settings in KEYS.items():
            with tempfile.TemporaryDirectory() as folder:
                job = Job(Path(folder), *settings)
                job.run()
                make(job)
                yield Figure(f"{change}, with {keys}", job.run(), "rows")
