"""What many small files cost to build with one map, to find up to date, and to store."""

import json
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

import shardline
from benchmarks.results import Figure, in_new_process
from shardline.sources.finding.digest_cache import SETTLE_NS

FILES, ROWS = 20_000, 3
STEPS = "def length(batch):\n    return {'length': [len(text) for text in batch['text']]}"
CONFIG = {
    "name": "small",
    "cluster": "inline",
    "source": {"splits": {"train": "rows/*.jsonl"}, "cuts": "content"},
    "stages": [{"name": "length", "map": "steps:length"}],
}


def write_file(path: Path, first: int) -> None:
    rows = ({"id": n, "text": f"the text of row {n}"} for n in range(first, first + ROWS))
    path.write_text("".join(f"{json.dumps(row)}\n" for row in rows))


def write_project(root: Path) -> Path:
    (root / "rows").mkdir(parents=True)
    for number in range(FILES):
        write_file(root / f"rows/{number:05}.jsonl", number * ROWS)
    (root / "steps.py").write_text(STEPS)
    (config := root / "small.yaml").write_text(json.dumps(CONFIG))
    time.sleep(SETTLE_NS / 1e9)  # or the files are too new for their digests to be kept
    return config


def run(config: Path) -> tuple[float, int]:
    """The CPU seconds of this whole process, and the shards that the map made."""
    report = shardline.materialize(config)
    return time.process_time(), report.stages[-1].shards_run


def measure() -> Iterator[Figure]:
    with tempfile.TemporaryDirectory() as folder:
        root, work = Path(folder), f"{FILES:,} JSONL files"
        config = write_project(root)
        yield Figure(f"{work}, first build", in_new_process(run, config)[0], "CPU s", 22)
        blocks = sum(path.stat().st_blocks for path in (root / ".shardline").rglob("*"))
        yield Figure(f"{work}, on disk", blocks * 512 / 1e6, "MB", 41)
        yield Figure(f"{work}, nothing to do", in_new_process(run, config)[0], "CPU s", 2.1)
        write_file(root / "rows/10000b.jsonl", FILES * ROWS)
        seconds, shards = in_new_process(run, config)
        yield Figure(f"{work}, one added", seconds, "CPU s")
        yield Figure(f"{work}, one added, redone", shards, "shards", 1)
