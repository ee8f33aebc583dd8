"""Tokenising 400,000 rows from 20 Parquet files, on a Ray whose workers are warm.

Every side is given an empty folder for its store, cache or output, and returns a way to read the
rows back.
"""

import functools
import os
from collections.abc import Callable, Iterator, Mapping
from functools import partial
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
import ray

from benchmarks.results import Comparison, best_seconds
from benchmarks.text_job import BATCH_ROWS, CORES, ROWS, TextJob, check_same, text_job
from benchmarks.tokenizing import Plain
from shardline import open_dataset
from shardline.cluster.local_ray import start_local
from shardline.formats.arrow import read_arrow, write_arrow
from shardline.transforms.text import Tokenize

ReadBack = Callable[[], pa.Table]
Side = Callable[[TextJob, str], ReadBack]

PLAIN, SHIPPED = "tokenizing:Plain", "shardline.transforms.text:Tokenize"
BY_ROW = {"stages.tokenize.map": "by_row:TokenizeRow", "stages.tokenize.batched": False}
BY_ROW_CODE = """
from tokenizers import Tokenizer

class TokenizeRow:
    def __init__(self, tokenizer):
        self.tokenizer = Tokenizer.from_file(tokenizer)

    def __call__(self, row):
        return {"input_ids": self.tokenizer.encode(row["text"]).ids}
"""


def measure() -> Iterator[Comparison]:
    with text_job(ROWS, files=20) as job, start_local():
        (job.root / "by_row.py").write_text(BY_ROW_CODE)
        job.materialize(built := job.new_folder())
        expected = job.rows(built)
        with_datasets = {
            f"datasets.map, num_proc={count}": partial(datasets_map, processes=count)
            for count in (None, CORES)
        }
        sides = {"ours": ours, "plain Ray tasks": plain_ray, **with_datasets}
        times = race(job, sides, expected, rounds=3)
        work, first = "tokenise to Arrow", times["ours"]
        best = min(with_datasets, key=times.__getitem__)
        yield Comparison(work, best, first, times[best], target=1)
        yield Comparison(work, "plain Ray tasks", first, times["plain Ray tasks"], target=0.91)

        sides = {"by row": partial(ours, overrides=BY_ROW), "cached": lambda *_: ours(job, built)}
        times = race(job, sides, expected, rounds=2)
        yield Comparison("tokenise in batches", "ours, row by row", first, times["by row"])
        yield Comparison("tokenise, cached", "our first run", times["cached"], first)

        warm_ray_data(job)
        for note, function in [("", PLAIN), (", both with the shipped `Tokenize`", SHIPPED)]:
            sides = {
                "ours": partial(our_tfrecords, function=function),
                "Ray Data": partial(ray_data, function=function),
            }
            times = race(job, sides, expected, rounds=1)
            yield Comparison(f"tokenise to TFRecord{note}", "Ray Data", *times.values(), target=7)


def race(
    job: TextJob, sides: Mapping[str, Side], expected: pa.Table, rounds: int
) -> dict[str, float]:
    """Each side's best time. The rows of its last run are checked, off the clock."""
    results: dict[str, ReadBack] = {}

    def run(name: str) -> None:
        results[name] = sides[name](job, job.new_folder())

    times = best_seconds({name: partial(run, name) for name in sides}, rounds)
    for name, read_back in results.items():
        check_same(name, read_back(), expected)
    return times


def warm_ray_data(job: TextJob) -> None:
    """A few rows take each worker through its imports, TensorFlow's among them."""
    with text_job(1000, files=2 * CORES) as small:
        ray_data(small, job.new_folder())
        our_tfrecords(small, job.new_folder())


def ours(job: TextJob, store: str, overrides: Mapping[str, object] | None = None) -> ReadBack:
    job.materialize(store, **overrides or {})
    return partial(job.rows, store, **overrides or {})


def our_tfrecords(job: TextJob, store: str, function: str = PLAIN) -> ReadBack:
    settings = {"export": ["tfrecord"], "stages.tokenize.map": function}
    job.materialize(store, **settings)
    data = partial(open_dataset, job.config, overrides={"store": store, **settings})
    return lambda: parsed(data().files("tfrecord"))


def datasets_map(job: TextJob, cache: str, processes: int | None) -> ReadBack:
    mapped = job.with_datasets(cache, processes)
    return lambda: mapped.data.table


def plain_ray(job: TextJob, folder: str) -> ReadBack:
    """A task for each file, with no lineage, checksums or commits."""
    targets = [Path(folder, f"{number}.arrow") for number in range(len(job.files))]
    task = ray.remote(tokenize_file)
    ray.get(list(map(partial(task.remote, job.tokenizer), job.files, targets)))
    return lambda: pa.concat_tables(map(read_arrow, targets))


def ray_data(job: TextJob, folder: str, function: str = PLAIN) -> ReadBack:
    """A function and not an actor pool, so that Ray Data fuses reading, mapping and writing."""
    ray.data.DataContext.get_current().enable_progress_bars = False
    ray.data.read_parquet(job.files).map_batches(
        tokenize_table,
        fn_args=[job.tokenizer, function],
        batch_size=BATCH_ROWS,
        batch_format="pyarrow",
    ).write_tfrecords(folder)
    return lambda: parsed(list(map(str, Path(folder).iterdir())))


def tokenize_file(tokenizer: str, source: str, target: Path) -> None:
    batches = pq.read_table(source, use_threads=False).to_batches(BATCH_ROWS)
    write_arrow(pa.concat_tables(tokenize_table(batch, tokenizer) for batch in batches), target)


def tokenize_table(
    batch: pa.Table | pa.RecordBatch, tokenizer: str, function: str = PLAIN
) -> pa.Table:
    ids = loaded(function, tokenizer)({"text": batch["text"].to_pylist()})
    return pa.table({"id": batch["id"], **ids})


@functools.cache
def loaded(function: str, tokenizer: str) -> Tokenize:
    os.environ["TOKENIZERS_PARALLELISM"] = "false"
    return {PLAIN: Plain, SHIPPED: Tokenize}[function](tokenizer)


def parsed(files: list[str]) -> pa.Table:
    """The rows of TFRecord files, by TensorFlow's own parser."""
    import tensorflow as tf

    spec = {"id": tf.io.FixedLenFeature([], tf.int64), "input_ids": tf.io.RaggedFeature(tf.int64)}
    rows = tf.io.parse_example(next(iter(tf.data.TFRecordDataset(files).batch(2 * ROWS))), spec)
    ids = rows["input_ids"]
    lists = pa.ListArray.from_arrays(ids.row_splits.numpy(), ids.values.numpy())
    return pa.table({"id": rows["id"].numpy(), "input_ids": lists})
