"""The job that the preprocessing benchmarks share: queries in Parquet files, to BERT's ids.

Every side runs the same function on batches of 1,000 rows, and keeps `id` and `input_ids`.
"""

import json
import os
import shutil
import tempfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import datasets
import pyarrow as pa
import pyarrow.parquet as pq

import shardline
from benchmarks import corpus, tokenizing
from shardline.pipeline import Report
from shardline.project import init_project

ROWS = 400_000
BATCH_ROWS = 1000
REMOVED = ["text", "category"]
CORES = len(os.sched_getaffinity(0))


@dataclass(frozen=True)
class TextJob:
    """A project with the job's config and files. Finding `tokenizer` takes a request to the Hub."""

    root: Path
    tokenizer: str

    @property
    def config(self) -> Path:
        return self.root / "job.yaml"

    @property
    def files(self) -> list[str]:
        return sorted(map(str, self.root.glob("in/*.parquet")))

    def new_folder(self) -> str:
        return tempfile.mkdtemp(dir=self.root)

    def materialize(self, store: str, **overrides: Any) -> Report:
        return shardline.materialize(self.config, {"store": store, **overrides})

    def rows(self, store: str, **overrides: Any) -> pa.Table:
        return shardline.open_dataset(
            self.config, overrides={"store": store, **overrides}
        ).to_arrow()

    def with_datasets(
        self, cache: str, processes: int | None, function: Callable | None = None
    ) -> datasets.Dataset:
        """In one process the tokenizer's own threads use every core. In several, each has one."""
        datasets.disable_progress_bars()
        os.environ["TOKENIZERS_PARALLELISM"] = str(processes is None).lower()
        return datasets.Dataset.from_parquet(self.files, cache_dir=cache).map(
            function or tokenizing.Plain(self.tokenizer),
            batched=True,
            batch_size=BATCH_ROWS,
            remove_columns=REMOVED,
            num_proc=processes,
        )


@contextmanager
def text_job(rows: int, files: int) -> Iterator[TextJob]:
    with tempfile.TemporaryDirectory() as folder:
        job = TextJob(Path(folder), corpus.tokenizer_file())
        init_project(job.root)
        shutil.copy(tokenizing.__file__, job.root)
        (job.root / "in").mkdir()
        table, size = corpus.queries(rows), rows // files
        for number in range(files):
            pq.write_table(table.slice(number * size, size), job.root / f"in/{number:05}.parquet")
        stage = {
            "name": "tokenize",
            "map": "tokenizing:Plain",
            "files": {"tokenizer": job.tokenizer},
            "batch_size": BATCH_ROWS,
            "remove_columns": REMOVED,
        }
        source = {"splits": {"train": "in/*.parquet"}}
        job.config.write_text(json.dumps({"name": "job", "source": source, "stages": [stage]}))
        yield job


def check_same(name: str, theirs: pa.Table, ours: pa.Table) -> None:
    """Raise unless both hold the same rows, in any order and any width of integer."""
    if not theirs.select(ours.schema.names).cast(ours.schema).sort_by("id").equals(ours):
        raise AssertionError(f"{name} gave other rows")
