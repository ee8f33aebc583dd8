import importlib.util
import json
import shutil
import subprocess
import sys

import pytest

import shardline
from shardline.errors import ConfigError
from shardline.feed.order.ranks import find_rank

MPI = {"PMI_RANK": "1", "PMI_SIZE": "4"}
TORCHRUN = {"RANK": "5", "WORLD_SIZE": "8", "TORCHELASTIC_RUN_ID": "none"}
BATCH_SCRIPT = {"SLURM_PROCID": "0", "SLURM_NTASKS": "4"}
SCRIPT = """
import json, pathlib, pyarrow
from shardline.feed import Feed, Shards
table = pyarrow.table({"id": range(8)})
feed = Feed(Shards(table.schema, [8], lambda _: table, ""), batch_size=4, shuffle=False)
ids = [batch["id"].tolist() for batch in feed.epoch()]
pathlib.Path(f"{feed.rank}-of-{feed.world_size}.json").write_text(json.dumps(ids))
"""


def tf_config(kind, index):
    cluster = {"worker": ["a:1", "b:1"], "chief": ["c:1"], "ps": ["d:1"]}
    return {"TF_CONFIG": json.dumps({"cluster": cluster, "task": {"type": kind, "index": index}})}


@pytest.fixture
def launch(monkeypatch):
    monkeypatch.delenv("TF_CONFIG", raising=False)

    def set_variables(variables):
        for name, value in variables.items():
            monkeypatch.setenv(name, value)

    return set_variables


@pytest.mark.parametrize(
    ("variables", "place"),
    [
        ({}, (0, 1)),
        ({"HOROVOD_RANK": "2", "HOROVOD_SIZE": "3"}, (2, 3)),
        (MPI, (1, 4)),
        (MPI | TORCHRUN, (5, 8)),
        (tf_config("chief", 0), (0, 3)),
        (tf_config("worker", 1), (2, 3)),
        (tf_config("evaluator", 0), (0, 1)),
        (BATCH_SCRIPT, (0, 1)),
        (BATCH_SCRIPT | {"SLURM_PROCID": "1", "SLURM_STEP_NUM_TASKS": "2"}, (1, 2)),
    ],
)
def test_the_launchers_variables_give_the_place(launch, variables, place):
    launch(variables)
    assert find_rank(None, None) == place


def test_arguments_come_before_the_launcher(launch):
    launch(MPI)
    given = [(0, 2), (None, 1), (None, 4), (3, None)]
    assert [find_rank(*pair) for pair in given] == [(0, 2), (0, 1), (1, 4), (3, 4)]
    with pytest.raises(ConfigError, match="launched as one of 4"):
        find_rank(None, 2)


@pytest.mark.parametrize(
    "variables", [{"RANK": "2", "WORLD_SIZE": "2"}, {"TF_CONFIG": "{"}, tf_config("worker", 2)]
)
def test_a_variable_that_makes_no_sense_is_named(launch, variables):
    launch(variables)
    with pytest.raises(ConfigError, match=next(iter(variables))):
        find_rank(None, None)


MPIRUN = pytest.param(
    ["mpirun", "--allow-run-as-root", "--oversubscribe", "-np", "2", sys.executable],
    marks=pytest.mark.skipif(not shutil.which("mpirun"), reason="needs Open MPI"),
    id="mpirun",
)
TORCH = pytest.param(
    [
        sys.executable,
        "-m",
        "torch.distributed.run",
        "--nproc-per-node=2",
        "--master-addr=127.0.0.1",
    ],
    marks=pytest.mark.skipif(not importlib.util.find_spec("torch"), reason="needs torch"),
    id="torchrun",
)


@pytest.mark.parametrize("launcher", [MPIRUN, TORCH])
def test_real_launchers_split_the_batches_without_arguments(tmp_path, launcher):
    (tmp_path / "job.py").write_text(SCRIPT)
    subprocess.run([*launcher, "job.py"], cwd=tmp_path, check=True, timeout=120)
    assert {path.stem: json.loads(path.read_text()) for path in tmp_path.glob("*.json")} == {
        "0-of-2": [[0, 1], [4, 5]],
        "1-of-2": [[2, 3], [6, 7]],
    }


def test_ray_train_places_its_workers_and_not_the_driver(ray_address, tmp_path, monkeypatch):
    # Each of Ray Train's helpers is one more process that imports it, and it polls every 2 s.
    monkeypatch.setenv("RAY_TRAIN_ENABLE_PREEMPTION_WATCHER", "0")
    monkeypatch.setenv("RAY_TRAIN_HEALTH_CHECK_INTERVAL_S", "0.1")
    from ray.train import RunConfig, ScalingConfig
    from ray.train.v2.api.data_parallel_trainer import DataParallelTrainer

    def work():
        (tmp_path / "{}-of-{}.place".format(*find_rank(None, None))).touch()

    DataParallelTrainer(
        work,
        scaling_config=ScalingConfig(num_workers=2),
        run_config=RunConfig(storage_path=str(tmp_path / "runs")),
    ).fit()
    assert {path.stem for path in tmp_path.glob("*.place")} == {"0-of-2", "1-of-2"}
    assert find_rank(None, None) == (0, 1)


@pytest.mark.slow
def test_a_ray_tune_trial_reads_whole_batches(ray_address, project, tmp_path):
    from ray import tune

    project.data([{"id": n} for n in range(4)]).materialize()
    config = project.config

    def trial(_):
        feed = shardline.open_dataset(config).feed(4, shuffle=False)
        tune.report({"ids": [batch["id"].tolist() for batch in feed.epoch()]})

    [result] = tune.Tuner(trial, run_config=tune.RunConfig(storage_path=str(tmp_path))).fit()
    assert result.error is None
    assert result.metrics["ids"] == [[0, 1, 2, 3]]
