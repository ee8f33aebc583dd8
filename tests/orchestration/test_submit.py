import json
import os
import signal
import socket
import zipfile
from pathlib import Path

import httpx
import pytest

from shardline import ConfigError
from shardline.cluster.shipping import package
from shardline.orchestration import submission
from shardline.pipeline import Pipeline, plan_steps
from tests.projects import write_files
from tests.waiting import wait_until

STEPS = """
    import os, time

    def note(batch, log, name, hold=None):
        with open(log, "a") as file:
            print(name, batch["v"][0], file=file)
        while hold and os.path.exists(hold):
            time.sleep(0.1)
        return {name: [os.environ.get("FLAVOUR", "plain")]}

    def echo(batch, text):
        return {"text": [text], "flavour": [os.environ.get("FLAVOUR")]}

    def fail(batch):
        raise ValueError("no luck")
"""


class Pipelines:
    """Pipelines in the project of `up` that share their data and a log of calls."""

    def __init__(self, up, name):
        self.up, self.name, self.project = up, name, up.project
        self.log, self.hold = (up.project.root.parent / f"{name}.{x}" for x in ("log", "hold"))
        self.log.touch()
        self.configs = []
        self.project.write({"submitted.py": STEPS})
        self.add(0)

    def add(self, value):
        self.project.write({f"{self.name}/{value}.jsonl": json.dumps({"v": value})})

    def stage(self, name, *, held=False):
        args = {"log": str(self.log), "name": name, "hold": str(self.hold) if held else None}
        return {"name": name, "map": "submitted:note", "args": args}

    def write(self, name, *stages, **settings):
        source = {"splits": {"train": f"{self.name}/*.jsonl"}}
        config = self.project.root / f"configs/{name}.yaml"
        config.write_text(json.dumps({"name": name, "source": source, "stages": stages} | settings))
        self.configs.append(config)
        return config

    def calls(self):
        return self.log.read_text().splitlines()

    def flow_run(self, name):
        [run] = self.up.list("flow_runs", flow_runs={"name": {"any_": [name]}})
        return run

    def status(self, id_):
        return json.loads(self.project.cli("job", "status", id_, "--json").stdout)["status"]


@pytest.fixture
def pipelines(up, request):
    pipelines = Pipelines(up, request.node.name[5:40])
    yield pipelines
    pipelines.hold.unlink(missing_ok=True)
    for config in pipelines.configs:
        config.unlink(missing_ok=True)


def counts(report):
    return {s["name"]: (s["shards_run"], s["shards_reused"]) for s in report["stages"]}


def test_a_scheduled_and_a_submitted_pipeline_share_a_store_at_the_same_time(up, pipelines):
    common = pipelines.stage("common")
    pipelines.hold.touch()
    pipelines.write("timed", common, pipelines.stage("a", held=True), schedule={"interval": "5s"})
    up.wait_until(lambda: "a 0" in pipelines.calls())
    [held] = up.runs("timed", "RUNNING")

    pipelines.add(1)
    config = pipelines.write("asked", common, pipelines.stage("b"))
    report = json.loads(up.project.cli("submit", config, "--json").stdout)
    assert counts(report) == {"source": (1, 1), "common": (1, 1), "b": (2, 0)}
    assert [run["id"] for run in up.runs("timed", "RUNNING")] == [held["id"]]
    assert pipelines.flow_run("asked")["state_type"] == "COMPLETED"

    pipelines.hold.unlink()
    up.wait_until(lambda: len(up.runs("timed", "COMPLETED")) > 1)
    assert sorted(pipelines.calls()) == ["a 0", "a 1", "b 0", "b 1", "common 0", "common 1"]


def test_a_job_gets_text_and_variables_as_they_are_and_no_secret(up, pipelines):
    text = 'it\'s "$(exit 3)" `x` ${HOME} ; é --json'
    config = pipelines.write("quoted", {"name": "m", "map": "submitted:echo"})
    options = [config, "--set", f"stages.m.args.text={text}", "--json"]
    env = {"FLAVOUR": "mint", "MY_API_KEY": "s3cr3t", "RAY_ADDRESS": "127.0.0.1:1"}
    submitted = up.project.cli("submit", *options, "--flow", "preprocess", env=env)
    planned = json.loads(up.project.cli("plan", *options, env=env).stdout)["stages"]
    assert [stage["status"] for stage in planned] == ["cached", "cached"]
    assert [s["manifest"] for s in json.loads(submitted.stdout)["stages"]] == [
        s["manifest"] for s in planned
    ]
    token = (Path.home() / ".ray/auth_token").read_text().strip()
    jobs = httpx.get(f"{up.dashboard}/api/jobs/", headers={"Authorization": f"Bearer {token}"})
    assert "quoted-" in jobs.text
    assert "s3cr3t" not in jobs.text


def test_a_failing_job_shows_its_error_and_fails_the_command(up, pipelines):
    config = pipelines.write("failing", {"name": "m", "map": "submitted:fail"})
    failed = up.project.cli("submit", config, "--json", status=1)
    assert "ValueError: no luck" in failed.stderr
    assert not failed.stdout


def test_a_detached_job_ends_when_its_flow_run_is_cancelled(up, pipelines):
    pipelines.hold.touch()
    config = pipelines.write("detached", pipelines.stage("m", held=True))
    id_ = up.project.cli("submit", config, "--detach").stdout.strip()
    up.wait_until(pipelines.calls)
    assert pipelines.status(id_) == "running"
    run = pipelines.flow_run("detached")
    up.post(f"flow_runs/{run['id']}/set_state", state={"type": "CANCELLING"})
    up.wait_until(lambda: pipelines.status(id_) == "failed")
    assert "cancelled" in up.project.cli("job", "logs", id_).stdout
    assert pipelines.flow_run("detached")["state_type"] == "CANCELLED"


def test_ctrl_c_stops_the_job(up, pipelines):
    pipelines.hold.touch()
    config = pipelines.write("interrupted", pipelines.stage("m", held=True))
    with up.project.start("submit", config) as submit:
        wait_until(pipelines.calls, alive=submit)
        submit.send_signal(signal.SIGINT)
        errors = submit.communicate(timeout=120)[1]
    assert submit.returncode == 1
    id_ = errors.split("Submitted the job ")[1].split()[0]
    assert up.project.cli("job", "stop", id_).stdout == "stopped\n"
    assert pipelines.flow_run("interrupted")["state_type"] in ("CRASHED", "CANCELLED")


def test_a_wrong_token_or_job_is_named(up, tmp_path):
    for env in ({"RAY_AUTH_TOKEN": "wrong"}, {"HOME": str(tmp_path)}):
        errors = up.project.cli("job", "status", "any", env=env, status=1).stderr
        assert "is missing or wrong" in errors
    assert "has no job any" in up.project.cli("job", "logs", "any", status=2).stderr


def test_the_config_is_checked_before_the_cluster_is(project):
    project.init()
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        submit = ["submit", project.config, "--address", f"127.0.0.1:{deaf.getsockname()[1]}"]
        assert "matches no files" in project.cli(*submit, status=2).stderr
        project.data([{"v": 1}])
        assert "No Ray dashboard answers at http://127" in project.cli(*submit, status=1).stderr
    assert not project.store.exists()


def packed_names(project, target):
    pipeline = Pipeline(project.config)
    plan_steps(pipeline, pipeline.steps)
    submission.pack(pipeline, [project.config], target)
    with zipfile.ZipFile(target) as archive:
        parts = (name.partition("/") for name in archive.namelist())
        return {name for top, _, name in parts if top == package.PROJECT_FOLDER}


def test_the_package_holds_no_store_environment_secret_or_ignored_file(project, tmp_path):
    write_files(tmp_path, {".git/HEAD": "", ".gitignore": "*.key"})
    left_out = [
        *(".env", "deep/.env.local", "prod.env", ".shardline/up.json", "sub/.git/HEAD", "a.key"),
        *("py/pyvenv.cfg", "py/lib/a.py", "conda/conda-meta/history", "out/a", "sub/b.tmp"),
    ]
    kept = {".gitignore": "out/\n*.tmp", "sub/.gitignore": "!keep.tmp", "sub/keep.tmp": ""}
    project.data([{"v": 1}]).write(dict.fromkeys(left_out, "") | kept)
    (project.root / "sub/circle").symlink_to(project.root)
    project.configure(store="elsewhere").materialize()
    assert packed_names(project, tmp_path / "a.zip") == {*kept, "in/000.jsonl", "pipeline.yaml"}
    os.utime(project.config, (0, 0))
    packed_names(project, tmp_path / "b.zip")
    assert (tmp_path / "a.zip").read_bytes() == (tmp_path / "b.zip").read_bytes()


def test_an_ignored_source_file_is_refused_unless_its_path_is_absolute(project, tmp_path):
    project.data([{"v": 1}], [{"v": 2}]).write({".gitignore": "001.jsonl"})
    with pytest.raises(ConfigError, match=r"would not see the source file in/001\.jsonl"):
        packed_names(project, tmp_path / "a.zip")
    project.configure(source={"splits": {"train": f"{project.root}/in/*.jsonl"}})
    assert "in/001.jsonl" not in packed_names(project, tmp_path / "a.zip")


def test_a_project_that_is_too_large_names_its_largest_part(project, tmp_path):
    project.data([{"v": 1}]).write({"weights/big": ""})
    os.truncate(project.root / "weights/big", 200 << 20)
    with pytest.raises(ConfigError, match=r"can send 99 MiB .* weights \(200 MiB\)"):
        packed_names(project, tmp_path / "a.zip")


@pytest.mark.parametrize(
    ("api", "cluster", "why"),
    [
        (None, "http://head:8265", "not set"),
        ("http://me:word@prefect/api", "http://head:8265", "holds a password"),
        ("http://127.0.0.1:4200/api", "http://head:8265", "cannot reach"),
    ],
)
def test_a_prefect_address_that_is_of_no_use_or_secret_is_not_passed_on(api, cluster, why):
    assert why in submission.why_unseen(api, cluster)
    assert submission.why_unseen("http://prefect:4200/api", cluster) is None
