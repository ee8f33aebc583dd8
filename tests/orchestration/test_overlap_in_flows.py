"""Stages overlap in the flow, where each is a task, unless the flow has its own task between."""

import json

from tests.overlapping import SHARDS, calls, decode, model, overlapping

AUDIT = """
from pathlib import Path
from prefect import task

@task
def audit():
    assert not Path("../notes/label").exists()

"""
ADDED = """        if step.name == "model":
                    futures.add(step, audit.submit(wait_for=futures["model"]))
        return run.report()"""


def test_a_stage_starts_early_unless_a_task_of_the_flow_comes_before_it(project, prefect_url):
    stages = [decode("model"), model(), {"name": "label", "map": "steps:label"}]
    overlapping(project.init()).configure(name="overlap", cluster="local", stages=stages)
    project.edit("flows/preprocess.py", "@flow(", f"{AUDIT}\n@flow(")
    project.edit("flows/preprocess.py", "return run.report()", ADDED)
    env = {"PREFECT_API_URL": prefect_url, "RAY_OVERRIDE_RESOURCES": '{"CPU": 2, "GPU": 1}'}
    report = json.loads(project.cli("preprocess", project.config, "--json", env=env).stdout)
    assert {(each["status"], each["shards_run"]) for each in report["stages"]} == {("ran", SHARDS)}
    assert calls(project, "model") == dict.fromkeys(range(SHARDS), 1)
