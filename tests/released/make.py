"""Makes `project.tar.gz`: a project and its store as the release built them, and what it saw.

From the repository's root, with the released commit checked out in a folder RELEASE:

    git worktree add RELEASE cd8881c
    PYTHONPATH=RELEASE/src python -m tests.released.make

Fingerprints hold Python's minor version and NumPy's version, so make it again when either changes
in requirements.txt, and never for another reason. The stages use no other library.
"""

import gzip
import json
import shutil
import tarfile
import tempfile
from pathlib import Path

import shardline
from shardline.project import init_project
from tests.released.observe import CONFIGS, manifest_ids, observe

ARCHIVE = Path(__file__).with_name("project.tar.gz")

STEPS = """\
import os
import random
import re

import numpy as np

VOWELS = re.compile("[aeiou]")


def count_vowels(batch):
    return {"vowels": [len(VOWELS.findall(text)) for text in batch["text"]]}


def jitter(batch, rng):
    draws = rng.integers(1000, size=len(batch["id"])).tolist()
    return {"noise": draws, "coin": [random.randrange(2) for _ in draws]}


def invert(row):
    return {"inverse": int(os.getenv("RELEASED_NUMERATOR", "60")) // row["count"]}


def pair(batch):
    return {"pair": np.stack([batch["id"], batch["count"]], axis=1).astype(np.int16)}


def extra_rows(count):
    for number in range(count):
        yield {"id": 100 + number, "count": number + 1, "level": number / 4}


def train(session):
    ids = [batch["id"].tolist() for batch in session.feed().epoch(0)]
    with open("model.txt", "w") as file:
        file.write(repr(ids))
    return "model.txt"
"""

REVIEWS = """\
name: reviews
cluster: inline
source:
  splits: {train: data/train-*.csv, test: data/test.csv}
  shard_rows: 8
stages:
  - {name: clean, map: "tasks.transforms.text:clean"}
  - {name: held, holdout: {key: id, fraction: 0.3}}
  - {name: vowels, map: "tasks.steps:count_vowels", version: 1}
  - {name: jitter, map: "tasks.steps:jitter", batch_size: 3, seed: 7}
  - {name: labels, fit: "tasks.transforms.text:LabelIds", args: {column: sentiment}}
  - {name: vocabulary, fit: "tasks.transforms.text:Vocabulary", args: {size: 8}}
  - name: tokenize
    map: tasks.transforms.text:encode_words
    uses: [vocabulary, labels]
    remove_columns: [text, sentiment]
export: [tfrecord]
feed: {batch_size: 4}
train: {function: "tasks.steps:train"}
"""

READINGS = """\
name: readings
cluster: inline
source:
  splits:
    train: data/readings-*.jsonl
    test: {generator: "tasks.steps:extra_rows", args: {count: 9}}
stages:
  - {name: invert, map: "tasks.steps:invert", batched: false, max_bad_rows: 4}
  - {name: pair, map: "tasks.steps:pair", batch_format: numpy}
  - name: moments
    fit: tasks.transforms.numeric:Moments
    args: {column: level}
    batch_format: numpy
  - {name: normalize, map: "tasks.transforms.numeric:normalize", uses: moments, batch_format: numpy}
export: [tfrecord]
"""


def reviews(ids):
    words = ["Good", "bad", "café", "plot", "VERY", "slow", "fun"]
    lines = (
        f'{n},"{" ".join(words[n * k % 7] for k in range(1, 2 + n % 4))}, yes",{words[n % 2]}\n'
        for n in ids
    )
    return "id,text,sentiment\n" + "".join(lines)


def readings(ids):
    return "".join(json.dumps({"id": n, "count": n % 7, "level": n / 8}) + "\n" for n in ids)


def write_project(root):
    init_project(root)
    for folder in ("configs", "data", "infra"):
        shutil.rmtree(root / folder)
    files = {
        "tasks/steps.py": STEPS,
        "configs/reviews.yaml": REVIEWS,
        "configs/readings.yaml": READINGS,
        "data/train-1.csv": reviews(range(16)),
        "data/train-2.csv": reviews(range(16, 36)),
        "data/test.csv": reviews(range(36, 44)),
        "data/readings-1.jsonl": readings(range(10)),
        "data/readings-2.jsonl": readings(range(10, 20)),
    }
    for name, text in files.items():
        (root / name).parent.mkdir(exist_ok=True)
        (root / name).write_text(text, "utf-8")


def build(config):
    report = shardline.materialize(config, train=config.stem == "reviews")
    model = report.train and Path(report.train.model).read_text()
    return {"manifests": manifest_ids(report), "model": model, "datasets": observe(config)}


def anonymous(entry):
    return entry.replace(mtime=0, uid=0, gid=0, uname="", gname="", deep=False)


def main():
    if Path(shardline.__file__).is_relative_to(ARCHIVE.parents[2] / "src"):
        raise SystemExit("This is not the release. Put its src folder on PYTHONPATH.")
    with tempfile.TemporaryDirectory() as folder:
        write_project(root := Path(folder))
        expected = {name: build(root / name) for name in CONFIGS}
        (root / "model.txt").unlink()
        (root / "expected.json").write_text(json.dumps(expected, indent=1))
        with gzip.GzipFile(ARCHIVE, "wb", mtime=0) as file, tarfile.open(None, "w", file) as tar:
            tar.add(root, ".", filter=anonymous)


if __name__ == "__main__":
    main()
