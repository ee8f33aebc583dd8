"""A real `shardline up`, and its Prefect API."""

import json
import signal
from contextlib import contextmanager

import httpx

from tests.waiting import wait_until


class Up:
    def __init__(self, project, process, log):
        self.project, self.process, self.log = project, process, log
        wait_until(lambda: "Ready." in log.read_text(), alive=process)
        found = json.loads((project.store / "up.json").read_text())
        self.api, self.dashboard = found["prefect_api"], found["ray_dashboard"]

    def list(self, kind, **filters):
        return httpx.post(f"{self.api}/{kind}/filter", json=filters).raise_for_status().json()

    def runs(self, name, *states):
        """The runs of a deployment that are in one of these states, oldest first."""
        in_state = {"state": {"type": {"any_": states}}}
        runs = self.list("flow_runs", deployments={"name": {"any_": [name]}}, flow_runs=in_state)
        return sorted(runs, key=lambda run: run["expected_start_time"])

    def wait_until(self, condition):
        return wait_until(condition, alive=self.process, every=0.5)


@contextmanager
def running_up(project, ending=signal.SIGINT):
    """It has a Prefect database of its own, and free ports."""
    log = project.root.parent / "up.log"
    env = {"PREFECT_HOME": str(project.root.parent / "prefect")}
    ports = ["--prefect-port", 0, "--dashboard-port", 0, "--cpus", 2]
    with log.open("w") as file, project.start("up", *ports, env=env, output=file) as process:
        try:
            yield Up(project, process, log)
        finally:
            process.send_signal(ending)
            process.wait(120)
