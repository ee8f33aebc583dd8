"""A real `shardline up`, and its Prefect API."""

import json
import signal
from contextlib import contextmanager
from pathlib import Path

import httpx

from tests.waiting import wait_until

STEPS = """
    import os, time
    MODE = os.environ.get("MODE")

    def f(batch, log, hold):
        with open(log, "a") as file:
            print(batch["v"][0], file=file)
        while os.path.exists(hold):
            time.sleep(0.1)
        return {"mode": [MODE]}
"""


class Scheduled:
    """A pipeline in the project of `up`, with data, a store and a log of calls of its own."""

    def __init__(self, up, name):
        self.up, self.name, self.folder = up, name, up.project.root / name
        self.config = up.project.root / f"configs/{name}.yaml"
        self.log, self.hold = (up.project.root.parent / f"{name}.{x}" for x in ("log", "hold"))
        self.log.touch()
        up.project.write({"steps.py": STEPS})
        self.add(0)

    def add(self, value):
        self.up.project.write({f"{self.name}/{value}.jsonl": json.dumps({"v": value})})

    def write(self, **settings):
        stage = {
            "name": "m",
            "map": "steps:f",
            "args": {"log": str(self.log), "hold": str(self.hold)},
        }
        source = {"splits": {"train": f"{self.name}/*.jsonl"}}
        config = {"name": self.name, "source": source, "stages": [stage]}
        self.config.write_text(json.dumps(config | settings))

    def calls(self):
        return self.log.read_text().split()

    def deployment(self):
        return next(
            iter(self.up.list("deployments", deployments={"name": {"any_": [self.name]}})), None
        )


class Api:
    def __init__(self, api, password):
        self.api, self.password = api, password

    def post(self, path, **body):
        login = self.password and tuple(self.password.split(":"))
        response = httpx.post(f"{self.api}/{path}", json=body, auth=login, timeout=60)
        return response.raise_for_status().json()

    def list(self, kind, **filters):
        return self.post(f"{kind}/filter", **filters)

    def runs(self, name, *states):
        """The runs of a deployment that are in one of these states, oldest first."""
        in_state = {"state": {"type": {"any_": states}}}
        runs = self.list("flow_runs", deployments={"name": {"any_": [name]}}, flow_runs=in_state)
        return sorted(runs, key=lambda run: run["expected_start_time"])


class Up(Api):
    def __init__(self, project, process, log, home):
        self.project, self.process, self.log = project, process, log
        self.database = home / "prefect.db"
        wait_until(lambda: "Ready." in log.read_text(), alive=process)
        found = json.loads((project.store / "up.json").read_text())
        self.dashboard = found["ray_dashboard"]
        self.password_file = found["password_file"] and Path(found["password_file"])
        super().__init__(
            found["prefect_api"], self.password_file and self.password_file.read_text()
        )

    def wait_until(self, condition):
        return wait_until(condition, alive=self.process, every=0.5)


@contextmanager
def running_up(project, *options, ending=signal.SIGINT):
    """It has a Prefect database of its own, and free ports."""
    log, home = project.root.parent / "up.log", project.root.parent / "prefect"
    env = {"PREFECT_HOME": str(home)}
    arguments = ["--prefect-port", 0, "--dashboard-port", 0, "--cpus", 2, *options]
    with log.open("w") as file, project.start("up", *arguments, env=env, output=file) as process:
        try:
            yield Up(project, process, log, home)
        finally:
            process.send_signal(ending)
            process.wait(120)
