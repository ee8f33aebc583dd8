"""A Prefect server and worker as Compose runs them, with SQLite for PostgreSQL, and no Ray node."""

import os
import socket
import subprocess
import sys
from contextlib import contextmanager, suppress
from pathlib import Path

import httpx
import psutil
import pytest
import yaml

from tests.projects import Project
from tests.services import Api, Scheduled
from tests.waiting import wait_until

pytestmark = pytest.mark.xdist_group("own-servers")

PASSWORD = "admin:right"


@contextmanager
def container(command, env, project):
    """It ends in a hard stop, in which no process gets to say anything."""
    with psutil.Popen(command, cwd=project.root, env=env, stdin=subprocess.DEVNULL) as process:
        try:
            yield process
        finally:
            family = [process, *process.children(recursive=True)]
            for end in (psutil.Process.suspend, psutil.Process.kill):
                for member in family:
                    with suppress(psutil.NoSuchProcess):
                        end(member)


class Compose(Api):
    def __init__(self, folder):
        self.project, self.folder = Project(folder / "project").init(), folder
        with socket.create_server(("127.0.0.1", 0)) as free:
            self.port = free.getsockname()[1]
        super().__init__(f"http://127.0.0.1:{self.port}/api", PASSWORD)
        text = (self.project.root / "infra/compose.yaml").read_text()
        self.services = yaml.safe_load(text)["services"]
        (folder / "ray").write_text("#!/bin/sh\nexec sleep 3600\n")
        (folder / "ray").chmod(0o755)
        path = [str(folder), str(Path(sys.executable).parent), os.environ["PATH"]]
        self.env = os.environ | {
            "PATH": os.pathsep.join(path),
            "DO_NOT_TRACK": "1",
            "PREFECT_SERVER_ANALYTICS_ENABLED": "false",
        }

    @contextmanager
    def server(self):
        service = self.services["prefect"]
        settings = {
            name: value
            for name, value in service["environment"].items()
            if "DATABASE" not in name and "UI" not in name
        }
        settings |= {
            "PREFECT_HOME": str(self.folder / "server"),
            "PREFECT_SERVER_API_AUTH_STRING": PASSWORD,
        }
        command = [*service["command"][:3], "--host=127.0.0.1", f"--port={self.port}", "--no-ui"]
        with container(command, self.env | settings, self.project) as process:
            wait_until(self.answers, alive=process, every=0.5)
            yield

    def worker(self):
        settings = {
            "PREFECT_API_URL": self.api,
            "PREFECT_API_AUTH_STRING": PASSWORD,
            "PREFECT_WORKER_QUERY_SECONDS": "1",
            "PREFECT_WORKER_WEBSERVER_HOST": "127.0.0.1",
            "PREFECT_WORKER_WEBSERVER_PORT": "0",
        }
        command = self.services["prefect-worker"]["command"]
        return container(command, self.env | settings, self.project)

    def answers(self):
        with suppress(httpx.TransportError):
            return httpx.get(f"{self.api}/health").is_success


@pytest.fixture(scope="module")
def restarted(tmp_path_factory):
    """The server is back, after a hard stop of everything in the middle of a scheduled run."""
    compose = Compose(tmp_path_factory.mktemp("compose"))
    pipeline = Scheduled(compose, "held")
    pipeline.hold.touch()
    pipeline.write(cluster="inline", schedule={"interval": "5s", "flow": "preprocess"})
    with compose.server(), compose.worker() as worker:
        wait_until(pipeline.calls, alive=worker)
    pipeline.hold.unlink()
    with compose.server():
        yield compose


def test_a_hard_stop_in_a_scheduled_run_blocks_no_later_one(restarted):
    [left] = restarted.runs("held", "RUNNING")
    with restarted.worker() as worker:
        wait_until(lambda: restarted.runs("held", "COMPLETED"), alive=worker, every=1)
    assert left["id"] in [run["id"] for run in restarted.runs("held", "CRASHED")]


def test_a_run_goes_to_the_server_of_the_active_profile(restarted, project, tmp_path):
    profile = f'PREFECT_API_URL = "{restarted.api}"\nPREFECT_API_AUTH_STRING = "{PASSWORD}"'
    (tmp_path / "profiles.toml").write_text(f'active = "team"\n[profiles.team]\n{profile}')
    project.init().data([{"v": 1}]).configure(name="profiled")
    project.cli("preprocess", project.config, env={"PREFECT_HOME": str(tmp_path)})
    [run] = restarted.list("flow_runs", flow_runs={"name": {"any_": ["profiled"]}})
    assert run["state_type"] == "COMPLETED"


@pytest.mark.parametrize(
    ("command", "setting"),
    [(["deploy"], 'auth_string = "admin:wrong"'), (["run", "pipeline.yaml"], 'key = "wrong"')],
)
def test_a_wrong_password_or_key_is_named_and_not_shown(restarted, project, command, setting):
    project.init().data([{"v": 1}])
    project.write({"prefect.toml": f'[api]\nurl = "{restarted.api}"\n{setting}'})
    errors = project.cli(*command, status=1).stderr
    assert "refuses the password or key (401)" in " ".join(errors.split())
    assert "wrong" not in errors
    assert "Traceback" not in errors
