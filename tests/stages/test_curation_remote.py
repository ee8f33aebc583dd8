"""The stages that look at a whole split, on Ray and on S3."""

from pathlib import Path

import pyarrow.parquet as pq
import pytest

import shardline
from shardline.tables import exchange

STAGES = [
    {"name": "unique", "dedup": {"key": ["text"]}},
    {"name": "distinct", "dedup": {"near": "text"}},
    {"name": "clean", "decontaminate": {"column": "text", "against": {"split": "test"}}},
    {"name": "sizes", "group": {"by": ["site"], "aggregate": {"pages": "count(*)"}}},
    {"name": "sized", "from": "clean", "join": {"with": "sizes", "on": ["site"]}},
]


@pytest.fixture
def curated(project):
    files = [["a b", "c", "a b"], ["A, b!", "d", "the exam"], ["c", "e"]]
    project.data(*([{"site": n % 2, "text": t} for t in file] for n, file in enumerate(files)))
    project.write({"exam.jsonl": '{"site": 0, "text": "The exam"}\n'})
    splits = {"train": "in/*.jsonl", "test": "exam.jsonl"}
    return project.configure(source={"splits": splits}, stages=STAGES)


def manifests(report):
    return {Path(stage.manifest).name for stage in report.stages}


def is_as_inline(project, **settings):
    inline = project.materialize({"store": "inline"})
    report = project.configure(**settings).materialize()
    rows = [(row["text"], row["pages"]) for row in project.rows()]
    assert rows == [("a b", 3), ("c", 3), ("d", 1), ("e", 3)]
    assert project.open(stage="distinct").dropped()["_matched"][0]["text"].as_py() == "a b"
    return manifests(report) == manifests(inline)


def test_ray_gives_the_manifests_of_an_inline_build(curated, ray_address):
    assert is_as_inline(curated, cluster=ray_address)


def test_s3_gives_the_manifests_of_a_local_store(curated, s3_prefix, monkeypatch):
    monkeypatch.setattr(exchange, "PARTITION_ENTRIES", 32)
    assert is_as_inline(curated, store=s3_prefix)
    assert curated.plan().is_cached


def test_versions_on_s3_are_compared_and_exported(curated, s3_prefix, tmp_path):
    curated.configure(store=s3_prefix).materialize()
    shardline.tag(curated.config, "before")
    rows = curated.write({"in/003.jsonl": '{"site": 1, "text": "f"}\n'}).rows()
    found = shardline.diff(curated.config, "before", split="train", key="text").rows
    assert (found.added, found.removed, found.changed) == (1, 0, 1)
    for version, expected in [(None, rows), ("before", rows[:4])]:
        shardline.export(curated.config, folder := tmp_path / str(version), version=version)
        exported = pq.read_table(folder / "train")["text"].to_pylist()
        assert exported == [row["text"] for row in expected]
