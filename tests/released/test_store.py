"""A project and a store that the release made, under today's code. See `make.py`."""

import json
import shutil
import tarfile
from pathlib import Path

import pytest

import shardline
from tests.projects import Project
from tests.released.make import ARCHIVE
from tests.released.observe import CONFIGS, manifest_ids, observe

each_config = pytest.mark.parametrize("name", CONFIGS)


@pytest.fixture
def old(project: Project):
    with tarfile.open(ARCHIVE) as archive:
        archive.extractall(project.root, filter="data")
    return project


@pytest.fixture
def expected(old):
    return json.loads((old.root / "expected.json").read_text())


def materialize(old, name):
    return shardline.materialize(old.root / name, train="reviews" in name)


def stored(old):
    files = (path for area in ("blobs", "manifests") for path in (old.store / area).rglob("*"))
    return {path for path in files if path.is_file()}


@each_config
def test_nothing_reruns_and_every_manifest_keeps_its_id(old, expected, name):
    before = stored(old)
    plan = shardline.plan(old.root / name)
    assert {s.name: s.reasons for s in plan.stages if s.status != "cached"} == {}
    assert plan.is_cached
    report = materialize(old, name)
    assert report.is_cached
    assert manifest_ids(plan) == manifest_ids(report) == expected[name]["manifests"]
    assert (report.train and Path(report.train.model).read_text()) == expected[name]["model"]
    assert stored(old) == before


@each_config
def test_it_gives_the_same_rows_batches_and_tfrecords(old, expected, name):
    assert observe(old.root / name) == expected[name]["datasets"]


@each_config
def test_a_clean_build_gives_the_same_data_and_model(old, expected, name):
    shutil.rmtree(old.store)
    report = materialize(old, name)
    assert observe(old.root / name) == expected[name]["datasets"]
    assert (report.train and Path(report.train.model).read_text()) == expected[name]["model"]


def test_a_manifest_opens_by_its_uri_alone(old, expected):
    ids, datasets = (expected[CONFIGS[0]][part] for part in ("manifests", "datasets"))
    shutil.rmtree(old.root / "data")
    data = shardline.Dataset.open(old.store / f"manifests/{ids['tfrecord/test']}.json")
    assert data.to_arrow().to_pylist() == datasets["tfrecord/test"]["rows"]
    assert len(data.files("tfrecord")) == len(datasets["tfrecord/test"]["tfrecords"])


def test_gc_keeps_it_whole_and_verify_finds_no_fault(old):
    before = stored(old)
    assert json.loads(old.cli("verify", CONFIGS[0], "--json").stdout)["faults"] == []
    old.cli("gc", CONFIGS[0], "--keep", 1, "--unfinished-days", 0)
    assert stored(old) == before
    assert all(shardline.plan(old.root / name).is_cached for name in CONFIGS)


@pytest.mark.parametrize(
    ("command", "forced"), [("preprocess", "jitter"), ("train", "train"), ("run", "tokenize")]
)
def test_its_own_flows_and_tasks_run(old, expected, prefect_url, command, forced):
    arguments = command, CONFIGS[0], "--force", forced, "--json"
    report = json.loads(old.cli(*arguments, env={"PREFECT_API_URL": prefect_url}).stdout)
    steps = [*report["stages"], {"name": "train", "status": "cached", **(report["train"] or {})}]
    assert {step["name"] for step in steps if step["status"] == "ran"} == {forced}
    assert observe(old.root / CONFIGS[0]) == expected[CONFIGS[0]]["datasets"]
