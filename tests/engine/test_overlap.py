"""Stages on CPUs and on a GPU at once. The GPU is only one that Ray counts.

Where the first stage's last shard waits for a later stage, the run can end only if they overlap.
"""

import shutil
from concurrent.futures import ThreadPoolExecutor

import pytest

from shardline import StageError
from shardline.cluster.failures import recovery
from shardline.engine import Pipeline, open_run
from shardline.engine.overlap import early_steps
from shardline.errors import StoppedError
from tests.overlapping import SHARDS, calls, decode, loads, model, overlapping
from tests.projects import jsonl, ran
from tests.waiting import wait_until

EACH_ONCE = dict.fromkeys(range(SHARDS), 1)
SOME = {"name": "some", "where": "v % 10 < 3"}
LABEL = {"name": "label", "map": "steps:label"}


@pytest.fixture(scope="module")
def gpu_ray():
    """The shared Ray has no GPU, and starts only after this one has ended."""
    import ray

    ray.init("local", num_cpus=2, num_gpus=1, include_dashboard=False)
    yield ray
    ray.shutdown()


@pytest.fixture
def on_ray(project, gpu_ray):
    yield overlapping(project).configure(cluster="local")
    wait_until(lambda: gpu_ray.available_resources().keys() >= {"GPU", "CPU"}, seconds=20)
    wait_until(lambda: gpu_ray.available_resources()["CPU"] == 2, seconds=20)


def assert_equals_an_inline_build(project):
    digests = [project.open(stage=stage["name"]).digest for stage in project.settings["stages"]]
    project.configure(cluster="inline", store="inline").materialize()
    assert [project.open(stage=s["name"]).digest for s in project.settings["stages"]] == digests


@pytest.mark.parametrize(
    ("stages", "early"),
    [
        ([decode(), model()], {"model"}),
        ([decode(), SOME, model(), LABEL], {"some", "model", "label"}),
        ([model(), SOME, LABEL], {"some", "label"}),
        ([decode(), SOME, LABEL | {"cpus": 2}], set()),
        ([decode(), model(overlap=False), LABEL], {"label"}),
        ([decode(), {"name": "sound", "check": {"min_rows": 1}}, model()], set()),
        ([model(), LABEL | {"memory": "1GiB"}], set()),
    ],
)
def test_steps_start_early_in_a_line_of_which_only_some_use_gpus(project, stages, early):
    steps = Pipeline(project.configure(stages=stages).config).steps
    assert {step.name for step in early_steps(steps)} == early
    assert early_steps(steps[:2]) == []


def test_a_line_of_stages_overlaps_and_does_each_shard_once_also_when_forced(on_ray):
    stages = [decode("label"), SOME, model(reads=["v", "pixels"], per_row=True), LABEL]
    project = on_ray.configure(stages=stages)
    for force in [(), ("decode", "some", "model", "label")]:
        shutil.rmtree(project.root.parent / "notes", ignore_errors=True)
        report = project.materialize(force=force)
        assert ran(report).items() >= {(stage["name"], SHARDS) for stage in stages}
        assert [calls(project, stage) for stage in ("decode", "model", "label")] == [EACH_ONCE] * 3
        assert loads(project) == 1
        assert project.plan().is_cached
    assert_equals_an_inline_build(project)


def test_splits_share_one_loaded_model_once_the_fit_that_it_uses_is_made(on_ray):
    project = on_ray.write({"test.jsonl": jsonl([{"v": 70}])})
    project.edit("steps.py", "__init__(self,", "__init__(self, scale,")
    scale = {"name": "scale", "fit": "shardline.transforms.numeric:Moments"}
    project.configure(
        source={"splits": {"train": "in/*.jsonl", "test": "test.jsonl"}},
        stages=[
            scale | {"args": {"column": "v"}, "batch_format": "numpy"},
            decode("model/0"),
            model(uses=["scale"], cache=False),
        ],
    )
    assert ran(project.materialize())["model"] == SHARDS + 1
    assert calls(project, "model") == EACH_ONCE | {7: 1}
    assert loads(project) <= 2


def test_a_failure_on_a_shard_that_is_widened_later_does_not_count(on_ray):
    project = on_ray.configure(stages=[decode("model"), model()])
    project.edit("steps.py", "v * 2 for", "v / 2 if v >= 50 else v for")
    project.edit("steps.py", "pixels / 3", "pixels.hex()")  # which an int does not have
    assert ran(project.materialize())["model"] == SHARDS
    assert max(calls(project, "model").values()) == 2
    assert_equals_an_inline_build(project)


def test_the_second_stages_failure_is_its_own_and_lets_the_first_finish(on_ray):
    project = on_ray.configure(stages=[decode("model/0"), model(args={"fails": [0]})])
    with pytest.raises(StageError, match=r"^Stage model \(train\): on rows 1 to 4 of in/000"):
        project.materialize()
    assert "decode" not in ran(project.plan())


def test_the_first_stages_failure_ends_the_seconds_work_and_publishes_none(on_ray):
    hangs = model(args={"waits": dict.fromkeys("012345", "nothing")})
    project = on_ray.configure(stages=[decode("model", fails=[SHARDS - 1]), hangs])
    with pytest.raises(StageError, match=r"(?s)^Stage decode \(train\): .*decode broke"):
        project.materialize()
    assert ran(project.plan()) == {"decode": 1, "model": SHARDS}


def test_a_stopped_run_keeps_the_shards_that_were_made_early(on_ray):
    pipeline = Pipeline(on_ray.configure(stages=[decode("nothing"), model()]).config)
    with ThreadPoolExecutor() as threads, open_run(pipeline, pipeline.steps) as run:
        run.build(pipeline.steps[0])
        first = threads.submit(run.build, pipeline.steps[1])
        wait_until(lambda: len(calls(on_ray, "model")) == SHARDS - 1)
        run.stop()
        assert isinstance(first.exception(), StoppedError)
    assert ran(on_ray.plan()) == {"decode": 1, "model": 1}


@pytest.mark.parametrize("cpus", [1, 2])
def test_a_gpu_stage_starves_no_stage_that_needs_all_the_cpus(on_ray, cpus):
    project = on_ray.configure(stages=[decode("model" * (cpus == 1), cpus=2), model(cpus=cpus)])
    project.edit("steps.py", "pixels / 3", "pixels / 3 if pixels > 99 else 0")  # tasks widen these
    project.materialize()
    assert (calls(project, "model"), loads(project)) == (EACH_ONCE, 1)


def test_a_row_that_kills_a_gpu_worker_is_set_aside(on_ray, monkeypatch):
    monkeypatch.setattr(recovery, "LOST_WORKER_RETRIES", 0)
    code = "import os\ndef f(batch): return os._exit(1) if 21 in batch['v'] else batch"
    project = on_ray.map(code, gpus=1, batch_size=1, max_bad_rows=1)
    assert [row["v"] for row in project.rows() if row["v"] // 10 == 2] == [20, 22, 23]
