"""One row edited in a million, under a stage that embeds text with a real model.

The first build stores a stand-in vector for each text, which fills the store as the model would
in a small part of the time. Each timed run is a new process that loads the model and runs it.
"""

import json
import os
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from statistics import median

import numpy as np
import polars as pl

import shardline
from benchmarks import corpus, embedding
from benchmarks.commands import up
from benchmarks.results import Figure, seconds
from shardline.project import init_project

ROWS = 1_000_000
PARQUET_FILES = 20  # so that each is a full shard, which is the most that an edit can cost
EMBEDDED_ROWS = 2_000
EDITED_AT = (0.17, 0.52, 0.83)
NEIGHBOURS = 100
LIMIT_SECONDS = 3

ONLY_LOAD = ["-c", "import sys, embedding; embedding.Model(*sys.argv[1:])"]
INLINE = ["-c", "import shardline; shardline.materialize('job.yaml', {'cluster': 'inline'})"]
ON_RAY = ["-m", "shardline", "preprocess", "job.yaml"]

LAYOUTS: dict[str, tuple[int, str, Callable[[pl.DataFrame, Path], None]]] = {
    "one CSV file": (1, "csv", pl.DataFrame.write_csv),
    "one JSONL file": (1, "jsonl", pl.DataFrame.write_ndjson),
    f"{PARQUET_FILES} Parquet files": (PARQUET_FILES, "parquet", pl.DataFrame.write_parquet),
}


class Job:
    """A project whose store holds a vector for each of `rows`."""

    def __init__(self, folder: Path, rows: pl.DataFrame, layout: str) -> None:
        self.root, self.log, self.rows = folder / "project", folder / "log", rows.clone()
        files, self.format, self.write_file = LAYOUTS[layout]
        self.file_rows = len(rows) // files
        self.config = self.root / "job.yaml"
        self.files = corpus.minilm_files()
        init_project(self.root)
        shutil.copy(embedding.__file__, self.root)
        (self.root / "in").mkdir()
        for number in range(files):
            self.write(number)
        source = {"splits": {"train": f"in/*.{self.format}"}, "cuts": "content"}
        stage = {"name": "embed", "map": "embedding:Embed", "reads": ["text"], "per_row": True}
        stage |= {"files": self.files, "args": {"log": str(self.log)}}
        self.config.write_text(json.dumps({"name": "job", "source": source, "stages": [stage]}))
        self.filling = seconds(partial(shardline.materialize, self.config, {"cluster": "inline"}))

    def write(self, number: int) -> None:
        rows = self.rows.slice(number * self.file_rows, self.file_rows)
        self.write_file(rows, self.root / f"in/{number:02}.{self.format}")

    def python(self, arguments: list[str]) -> float:
        command = [sys.executable, *arguments]
        return seconds(partial(subprocess.run, command, cwd=self.root, check=True))

    def loading(self) -> float:
        """The time of a process that only imports ONNX Runtime and loads the model."""
        return self.python([*ONLY_LOAD, *self.files.values()])

    def rerun(self, row: int, command: list[str], model: embedding.Model) -> float:
        """Edit a row, and time a command that must embed just that one."""
        self.rows[row, "text"] = f"Has my card been sent to my new address? ({row})"
        self.write(row // self.file_rows)
        self.log.write_text("")
        taken = self.python(command)
        self.check(row, model)
        return taken

    def check(self, row: int, model: embedding.Model) -> None:
        texts = self.rows["text"][row : row + 1 + NEIGHBOURS].to_list()
        if (embedded := list(map(json.loads, self.log.read_text().splitlines()))) != texts[:1]:
            raise AssertionError(f"{len(embedded):,} rows reached the model, not the edited one")
        data = shardline.open_dataset(self.config)
        stored = data[row : row + len(texts)]
        if len(data) != len(self.rows) or stored["text"] != texts:
            raise AssertionError("the store holds other rows")
        vectors = np.concatenate([model(texts[:1]), embedding.stand_ins(texts[1:])])
        np.testing.assert_allclose(stored["vector"], vectors, atol=1e-6)


def measure() -> Iterator[Figure]:
    os.environ.pop("PREFECT_API_URL", None)
    rows = pl.DataFrame(corpus.queries(ROWS)).select(
        "id", pl.format("{} ({})", "text", "id").alias("text"), "category"
    )
    assert rows["text"].n_unique() == ROWS
    model = embedding.Model(**corpus.minilm_files())
    for place, layout in enumerate(LAYOUTS):
        with tempfile.TemporaryDirectory() as folder:
            os.environ["PREFECT_HOME"] = folder
            job = Job(Path(folder), rows, layout)
            turns = [(job.loading(), job.rerun(int(at * ROWS), INLINE, model)) for at in EDITED_AT]
            loading, whole = map(median, zip(*turns, strict=True))
            yield Figure(f"{layout}: the first build, with stand-in vectors", job.filling, "s")
            yield Figure(f"{layout}: the whole rerun, inline", whole, "s")
            yield Figure(f"{layout}: above loading the model", whole - loading, "s", LIMIT_SECONDS)
            if place == 0:
                yield from with_ray(job, layout, model)
    yield Figure("a process that only loads the model", loading, "s")
    part = seconds(partial(model, rows["text"][:EMBEDDED_ROWS].to_list()))
    work = f"the model's time in a first build, extrapolated from {EMBEDDED_ROWS:,} rows"
    yield Figure(work, part * ROWS / EMBEDDED_ROWS, "s")


def with_ray(job: Job, layout: str, model: embedding.Model) -> Iterator[Figure]:
    """The server that is up also makes Prefect's database, which only a first run ever pays for."""
    work = f"{layout}: the whole rerun by `shardline preprocess`"
    with up(job):
        yield Figure(f"{work}, with `shardline up`", job.rerun(ROWS // 3, ON_RAY, model), "s")
    yield Figure(f"{work}, with nothing up", job.rerun(ROWS * 2 // 3, ON_RAY, model), "s")
