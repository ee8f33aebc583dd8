"""How many rows reach an expensive function after each kind of change, here and in `datasets`.

The function counts them itself. Each side keeps its store or cache from a first run, and a file
that a change leaves as it was is not written again.
"""

import json
import random
import tempfile
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path

import datasets
import pyarrow as pa
from pyarrow import csv

import shardline
from benchmarks import corpus
from benchmarks.changes_picture import draw
from benchmarks.report import OUTPUT
from benchmarks.results import Figure

FILES, FILE_ROWS = 10, 10_000
ROWS = FILES * FILE_ROWS

STEPS = """
def score(batch, log):
    with open(log, "a") as file:
        print(len(batch["text"]), file=file)
    return {{"score": [len(text) + {bonus} for text in batch["text"]]}}
"""


class Job:
    """CSV files, perhaps a filter, and the function. `files` has one more than are in use."""

    def __init__(self, folder: Path, files: list[list[dict]]) -> None:
        self.root, self.log = folder / "project", folder / "log"
        *self.files, self.spare = (list(rows) for rows in files)
        self.batch_size, self.bonus, self.is_filtered = 1000, 0, False
        self._written: dict[Path, list[dict]] = {}
        self.root.mkdir()

    @property
    def paths(self) -> list[Path]:
        return [self.root / f"{number:02}.csv" for number in range(len(self.files))]

    @property
    def steps(self) -> str:
        return STEPS.format(bonus=self.bonus)

    def run(self, side: Callable[["Job"], pa.Table]) -> int:
        """How many rows reach the function. The side must give the right rows, in their order."""
        for path, rows in zip(self.paths, self.files, strict=True):
            if self._written.get(path) != rows:
                csv.write_csv(pa.Table.from_pylist(rows), path)
                self._written[path] = list(rows)
        self.log.write_text("")
        result = side(self)
        every = (row for rows in self.files for row in rows)
        kept = pa.Table.from_pylist([r for r in every if not self.is_filtered or r["id"] % 2 == 0])
        scores = [len(text) + self.bonus for text in kept["text"].to_pylist()]
        expected = kept.append_column("score", [scores])
        if not result.cast(expected.schema).equals(expected):
            raise AssertionError(f"{side} gave other rows")
        return sum(map(int, self.log.read_text().split()))


def with_shardline(job: Job, source: dict | None = None, **stage: object) -> pa.Table:
    score = {"name": "score", "map": "steps:score", "args": {"log": str(job.log)}}
    filters = [{"name": "even", "where": "id % 2 = 0"}] if job.is_filtered else []
    config = {
        "name": "job",
        "cluster": "inline",
        "source": {"splits": {"train": "*.csv"}, **(source or {})},
        "stages": [*filters, {**score, "batch_size": job.batch_size, **stage}],
    }
    (job.root / "steps.py").write_text(job.steps)
    (path := job.root / "job.yaml").write_text(json.dumps(config))
    shardline.materialize(path)
    return shardline.open_dataset(path).to_arrow()


def with_datasets(job: Job, paths: list[Path] | None = None) -> pa.Table:
    """The function is defined as in a script, where `datasets` notices an edit to it."""
    exec(job.steps, script := {"__name__": "__main__"})
    names = list(map(str, paths or job.paths))
    rows = datasets.Dataset.from_csv(names, cache_dir=str(job.root / "cache"))
    if job.is_filtered:
        rows = rows.filter(lambda ids: [i % 2 == 0 for i in ids], input_columns="id", batched=True)
    keywords = {"log": str(job.log)}
    scored = rows.map(script["score"], batched=True, batch_size=job.batch_size, fn_kwargs=keywords)
    return scored.with_format("arrow")[:]


def with_datasets_by_file(job: Job) -> pa.Table:
    """A cache entry for each file, which is the most that `datasets` can keep of a changed set."""
    return pa.concat_tables(with_datasets(job, [path]) for path in job.paths)


def edit_a_row(job: Job) -> None:
    job.files[3][10] = job.files[3][10] | {"text": "edited"}


def edit_notes(job: Job) -> None:
    job.files = [[row | {"note": "b"} for row in rows] for rows in job.files]


def reorder(job: Job) -> None:
    job.files = [random.Random(0).sample(rows, len(rows)) for rows in job.files]


CHANGES: dict[str, Callable[[Job], None]] = {
    "nothing changed": lambda job: None,
    "a row is edited": edit_a_row,
    "a row is inserted": lambda job: job.files[3].insert(10, job.spare[0]),
    "a file is added": lambda job: job.files.append(job.spare),
    "an unread column is edited": edit_notes,
    "a filter is added before": lambda job: setattr(job, "is_filtered", True),
    "the files are re-sorted": reorder,
    "the batch size is lowered": lambda job: setattr(job, "batch_size", 500),
    "the function is edited": lambda job: setattr(job, "bonus", 1),
}
PICTURED = {
    ("datasets.map", "all files at once"): with_datasets,
    ("datasets.map", "file by file"): with_datasets_by_file,
    ("Shardline", "default options"): with_shardline,
    ("Shardline", "`reads: [text]`, `per_row: true`"): partial(
        with_shardline, reads=["text"], per_row=True
    ),
}
SIDES = PICTURED | {
    ("Shardline", "`reads: [text]`"): partial(with_shardline, reads=["text"]),
    ("Shardline", "`cuts: content`, `shard_rows: 1000`"): partial(
        with_shardline, source={"cuts": "content", "shard_rows": 1000}
    ),
}


def measure() -> Iterator[Figure]:
    datasets.disable_progress_bars()
    texts = corpus.queries(ROWS + FILE_ROWS)["text"].to_pylist()
    rows = [{"id": id_, "text": f"{text} ({id_})", "note": "a"} for id_, text in enumerate(texts)]
    files = [rows[start : start + FILE_ROWS] for start in range(0, len(rows), FILE_ROWS)]
    counts: dict[tuple[str, str], dict[str, int]] = {side: {} for side in SIDES}
    for change, make in CHANGES.items():
        for (tool, way), side in SIDES.items():
            with tempfile.TemporaryDirectory() as folder:
                job = Job(Path(folder), files)
                job.run(side)
                make(job)
                count = counts[tool, way][change] = job.run(side)
            yield Figure(f"{change}: {tool}, {way}", count, "rows")
    title = f"Rows that your function must process after a change, of {ROWS:,} in {FILES} CSV files"
    draw({side: counts[side] for side in PICTURED}, title, OUTPUT / "change-cost.png")
