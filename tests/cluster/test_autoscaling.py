"""Runs on a cluster that starts with no workers, and has the labels of the shipped one."""

import json
import os
import subprocess
import sys
from pathlib import Path

import pytest
import yaml

from tests.cluster.autoscaling import autoscaling_cluster
from tests.projects import Project

pytestmark = pytest.mark.server

SHIPPED = Path(__file__).parents[2] / "infra/kuberay/raycluster.yaml"

STEPS = """
    import os, time, ray

    def f(batch):
        '''Slow until a second node has worked, and for as long as the autoscaler needs to react.'''
        context = ray.get_runtime_context()
        os.makedirs(f"../nodes/{context.get_node_id()}", exist_ok=True)
        time.sleep(0.1 if len(os.listdir("../nodes")) > 1 else 1)
        return {"node": [context.get_node_id()], "gpus": [str(os.getenv("CUDA_VISIBLE_DEVICES"))]}

    def train(session):
        with open(f"../model{session.rank}", "w") as file:
            file.write(str(os.getenv("CUDA_VISIBLE_DEVICES")))
        return file.name
"""

DRIVER = """
import json, sys, ray, shardline
from shardline.engine import watching

ray.init(sys.argv[1])
for overrides in json.loads(sys.argv[2]):
    notes, seen, trains = [], {}, "train.workers" in overrides
    with watching(lambda progress: progress.note and notes.append(progress.note)):
        try:
            report = shardline.materialize("pipeline.yaml", overrides, train=trains)
            seen["devices"] = report.train and [worker["device"] for worker in report.train.workers]
        except shardline.ShardlineError as error:
            seen["error"] = str(error)
    print("seen", json.dumps(seen | {"notes": notes, "has": ray.cluster_resources()}), flush=True)
"""


def shipped_groups(cpu_nodes):
    specs = yaml.safe_load(SHIPPED.read_text())["spec"]["workerGroupSpecs"]
    labels = {spec["groupName"]: spec.get("labels", {}) for spec in specs}
    return {
        "cpu": {"resources": {"CPU": 1}, "max_workers": cpu_nodes, "labels": labels["cpu"]},
        "gpu": {"resources": {"CPU": 1, "GPU": 1}, "max_workers": 1, "labels": labels["gpu"]},
    }


def drive(project, groups, version, **runs):
    """What each of the runs saw, one after another on one cluster."""
    project.map(STEPS).configure(feed={"batch_size": 2}, train={"function": "steps:train"})
    with autoscaling_cluster(groups, version) as (address, variables):
        project.configure(cluster=address)
        command = [sys.executable, "-c", DRIVER, address, json.dumps([*runs.values()])]
        out = subprocess.check_output(
            command, cwd=project.root, env=os.environ | variables, text=True, timeout=600
        )
    lines = [line.removeprefix("seen") for line in out.splitlines() if line.startswith("seen")]
    return dict(zip(runs, map(json.loads, lines), strict=True))


@pytest.fixture(scope="module")
def grown(tmp_path_factory):
    project = Project(tmp_path_factory.mktemp("autoscaling") / "project")
    return project.data(*([{"v": i}] for i in range(60)))


@pytest.fixture(scope="module")
def seen(grown):
    return drive(
        grown,
        shipped_groups(cpu_nodes=2),
        version=2,
        stage={},
        too_large={"stages.m.cpus": 64, "store": "other"},
        two_workers={"train.workers": 2},
        one_worker={"train.workers": 1, "train.epochs": 2},
    )


def test_a_stage_starts_nodes_and_shares_its_work_with_those_that_join(grown, seen):
    assert "error" not in seen["stage"]
    assert len(set(grown.open().to_arrow()["node"].to_pylist())) == 2


def test_a_cpu_stage_that_fills_its_group_starts_no_gpu_node(seen):
    assert seen["stage"]["has"]["CPU"] == 2
    assert "GPU" not in seen["stage"]["has"]


def test_a_task_that_reserved_no_gpu_sees_none(grown, seen):
    assert set(grown.open().to_arrow()["gpus"].to_pylist()) == {""}


def test_a_run_says_what_it_waits_for(seen):
    first, *later = seen["stage"]["notes"]
    assert first == "source (train): Waiting for the cluster to add room for 1 × (1 CPU)"
    assert any(note.endswith("Nodes starting: 1 in the group cpu") for note in later)


def test_what_no_group_can_hold_is_refused(seen):
    assert "1 × (64 CPU), and the cluster has 2 CPU in all, and its" in seen["too_large"]["error"]


def test_auto_trains_on_cpus_if_the_gpus_can_never_go_round(seen):
    assert seen["two_workers"]["devices"] == ["CPU", "CPU"]
    assert "GPU" not in seen["two_workers"]["has"]


def test_auto_starts_a_gpu_node(seen):
    assert seen["one_worker"]["devices"] == ["GPU"]


def test_the_older_autoscaler_also_starts_work_and_declines(project):
    groups = {"cpu": shipped_groups(cpu_nodes=1)["cpu"]}
    project.data([{"v": 1}], [{"v": 2}])
    seen = drive(project, groups, version=1, train={"train.workers": 1})["train"]
    assert (seen["devices"], seen["has"]["CPU"]) == (["CPU"], 1)
