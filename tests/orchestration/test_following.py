"""A flow that only follows a run has no say in its work."""

import os
import subprocess
import sys

FOLLOWED = """
from prefect import flow, task
from shardline.orchestration.following import Follower
from shardline.orchestration.futures import tracking
from shardline.pipeline import Pipeline, open_run

@task
def broken():
    raise ConnectionError

@flow(persist_result=False)
def follow():
    with tracking(Follower(run)) as futures:
        for step in futures.ready():
            assert not run.overlap.held
            futures.add(step, broken.submit())

pipeline = Pipeline("pipeline.yaml")
with open_run(pipeline, pipeline.steps) as run:
    follow()
    run.build_all()
"""


def test_its_failed_task_stops_nothing_and_it_holds_no_step_back(project, prefect_url):
    project.data([{"v": 1}])
    env = os.environ | {"PREFECT_API_URL": prefect_url}
    subprocess.run([sys.executable, "-c", FOLLOWED], cwd=project.root, env=env, check=True)
    assert project.plan().is_cached
