import json
import os
import signal
import socket
import subprocess
import sys
from itertools import pairwise

import httpx
import psutil
import pytest

from tests.overlapping import SHARDS, calls, decode, model, overlapping
from tests.processes import addresses_of, family_of, is_named, is_running
from tests.projects import Project
from tests.services import Scheduled, running_up
from tests.waiting import wait_until

BEGUN = {"start_time": {"is_null_": False}}


def test_a_later_tick_maps_only_the_new_file(up, pipeline):
    pipeline.write(schedule={"interval": "5s"})
    up.wait_until(lambda: up.runs(pipeline.name, "COMPLETED"))
    assert pipeline.calls() == ["0"]
    pipeline.add(1)
    up.wait_until(lambda: len(pipeline.calls()) > 1)
    done = len(up.runs(pipeline.name, "COMPLETED"))
    runs = up.wait_until(lambda: len(r := up.runs(pipeline.name, "COMPLETED")) > done + 1 and r)
    assert pipeline.calls() == ["0", "1"]
    assert all(a["end_time"] <= b["start_time"] for a, b in pairwise(runs))
    last = {"id": {"any_": [runs[-1]["id"]]}}
    up.wait_until(
        lambda: [t["state_name"] for t in up.list("task_runs", flow_runs=last)] == ["Cached"] * 2
    )


def test_ticks_do_not_pile_up_and_a_killed_run_blocks_none(up, pipeline):
    pipeline.hold.touch()
    pipeline.write(schedule={"interval": "5s"})
    up.wait_until(pipeline.calls)
    up.wait_until(lambda: len(up.runs(pipeline.name, "CANCELLED")) >= 2)
    [running] = up.runs(pipeline.name, "RUNNING", "PENDING")
    [victim] = [
        p
        for p in family_of(up.process)
        if p.environ().get("PREFECT__FLOW_RUN_ID") == running["id"] and "ray::" not in p.name()
    ][-1:]
    victim.kill()
    pipeline.hold.unlink()
    up.wait_until(lambda: up.runs(pipeline.name, "COMPLETED"))
    assert [run["id"] for run in up.runs(pipeline.name, "CRASHED")] == [running["id"]]


def test_a_schedule_follows_its_config(up, pipeline):
    def rule():
        found = pipeline.deployment()
        return found and found["schedules"] and found["schedules"][0]["schedule"]

    pipeline.write(schedule={"cron": "0 3 1 1 *", "timezone": "Asia/Tokyo"})
    assert up.wait_until(rule) == {"cron": "0 3 1 1 *", "timezone": "Asia/Tokyo", "day_or": True}
    form = pipeline.deployment()["parameter_openapi_schema"]["properties"]
    assert {name: field["type"] for name, field in form.items()} == {
        "config": "string",
        "overrides": "array",
        "force": "array",
    }
    pipeline.write(schedule={"cron": "0 25 * * *"})
    up.wait_until(lambda: "is not cron" in up.log.read_text())
    pipeline.write(schedule={"cron": "0 3 LW * *"})  # only Prefect refuses this one
    up.wait_until(lambda: "0 3 LW" in up.log.read_text())
    assert rule()["cron"] == "0 3 1 1 *"
    pipeline.write(schedule={"interval": "365d"})
    up.wait_until(lambda: rule() and rule().get("interval") == 365 * 86400)
    pipeline.write()
    up.wait_until(lambda: not pipeline.deployment())


def test_another_project_with_the_same_name_gets_its_own_deployment(up, pipeline, project):
    pipeline.write(schedule={"interval": "365d"})
    ours = up.wait_until(pipeline.deployment)
    project.init().write({"configs/twin.yaml": pipeline.config.read_text()})
    project.cli("deploy", env={"PREFECT_API_URL": up.api})
    [theirs] = [d for d in up.list("deployments") if d["name"].startswith(f"{pipeline.name}-")]
    assert pipeline.deployment()["pull_steps"] == ours["pull_steps"]
    assert theirs["work_queue_name"] != ours["work_queue_name"]


def test_a_command_finds_it_and_brings_its_own_environment(up, pipeline):
    pipeline.write()
    up.project.cli("preprocess", pipeline.config, env={"MODE": "mine"})
    shown = up.project.cli("show", pipeline.config, "--json", env={"MODE": "mine"}).stdout
    assert '"mode": "mine"' in shown
    assert up.list("flow_runs", flow_runs={"name": {"any_": [pipeline.name]}})


def deploy_all(up, **env):
    command = [sys.executable, "-m", "prefect", "--no-prompt", "deploy", "--all"]
    env |= {"PREFECT_API_URL": up.api, "DO_NOT_TRACK": "1"}
    subprocess.run(command, cwd=up.project.root, env=os.environ | env, check=True)


def test_stock_prefect_deploys_the_three_flows(up):
    deploy_all(up)
    deployments = {found["name"]: found for found in up.list("deployments")}
    assert {"pipeline", "preprocess", "train"} <= set(deployments)
    up.post(f"deployments/{deployments['preprocess']['id']}/create_flow_run")
    [run] = up.wait_until(lambda: up.runs("preprocess", "COMPLETED", "FAILED", "CRASHED"))
    assert (run["name"], run["state_type"]) == ("quickstart", "COMPLETED")


def test_ray_needs_its_token_and_prefect_refuses_other_web_pages(up):
    assert httpx.get(f"{up.dashboard}/api/jobs/").status_code == 401
    foreign = {"Origin": "http://example.test", "Access-Control-Request-Method": "POST"}
    assert httpx.options(f"{up.api}/flows/", headers=foreign).status_code == 400


def test_a_second_up_and_a_taken_port_are_refused(up, project):
    assert "already running" in up.project.cli("up", status=2).stderr
    with socket.create_server(("127.0.0.1", 0)) as taken:
        port = taken.getsockname()[1]
        errors = project.cli("up", "--prefect-port", 0, "--dashboard-port", port, status=2).stderr
    assert f"port {port}: Address already in use" in errors
    assert "--dashboard-port" in errors


def check_pause_and_resume_of_overlapping_stages(up):
    """It leaves the run going: the first stage's last shard never ends."""
    project, rarely = overlapping(up.project), {"cron": "0 0 29 2 *", "flow": "preprocess"}
    settings = {"cluster": "local", "stages": [decode("nothing"), model()], "schedule": rarely}
    project.write({"configs/test.yaml": json.dumps(project.settings | settings)})
    [deployment] = up.wait_until(lambda: up.list("deployments"))
    run = "flow_runs/" + up.post(f"deployments/{deployment['id']}/create_flow_run")["id"]
    up.wait_until(lambda: len(calls(project, "model")) == SHARDS - 1)
    [on_gpu] = [p for p in family_of(up.process) if is_named(p, "ray::Worker")]
    suspended = {"type": "PAUSED", "state_details": {"pause_reschedule": True}}
    up.post(f"{run}/set_state", state=suspended)
    up.wait_until(lambda: "Finished in state" in str(up.list("logs")) and not is_running(on_gpu))
    assert up.runs("test", "PAUSED")
    assert not [line["message"] for line in up.list("logs") if line["level"] >= 40]

    up.post(f"{run}/resume")
    up.wait_until(lambda: calls(project, "decode")[SHARDS - 1] == 2)
    assert calls(project, "model") == dict.fromkeys(range(SHARDS - 1), 1)


def check_the_password(up, family):
    """A job and a command get in, and only the user can read the password."""
    assert httpx.post(f"{up.api}/flows/filter").status_code == 401
    up.project.data([{"v": 1}]).configure(name="guarded")
    said = [
        up.project.cli("preprocess", up.project.config).stderr,
        up.project.cli("submit", up.project.config, "--flow", "preprocess").stderr,
    ]
    runs = up.list("flow_runs", flow_runs={"name": {"any_": ["guarded"]}})
    assert [run["state_type"] for run in runs] == ["COMPLETED"] * 2
    assert up.password_file.stat().st_mode & 0o777 == 0o600
    arguments = [process.cmdline() for process in family if is_running(process)]
    files = [file.read_text() for file in (up.log, up.project.store / "up.json")]
    assert up.password.removeprefix("admin:") not in str(
        [said, runs, arguments, files, up.list("logs")]
    )


@pytest.mark.xdist_group("own-servers")
@pytest.mark.skipif(not psutil.LINUX, reason="reads the sockets of other processes")
def test_it_keeps_to_loopback_stops_what_it_started_and_frees_its_schedules(tmp_path, monkeypatch):
    """One `up` after another, as each is costly: they are killed, interrupted and terminated."""
    project = Project(tmp_path / "project").init()
    with monkeypatch.context() as patch:
        patch.setenv("RAY_OVERRIDE_RESOURCES", '{"CPU": 2, "GPU": 1}')
        with running_up(project, ending=signal.SIGKILL) as up:
            check_pause_and_resume_of_overlapping_stages(up)
            orphans = family_of(up.process)
    (project.root / "configs/test.yaml").unlink()

    with running_up(project, "--password") as up:
        up.wait_until(
            lambda: [r["state_type"] for r in up.list("flow_runs", flow_runs=BEGUN)] == ["CRASHED"]
        )
        assert "RUNNING" not in {task["state_type"] for task in up.list("task_runs")}
        pipeline = Scheduled(up, "held")
        pipeline.hold.touch()
        pipeline.write(schedule={"interval": "5s"})
        deploy_all(up, PREFECT_API_AUTH_STRING=up.password)
        [form] = up.list("deployments", deployments={"name": {"any_": ["preprocess"]}})
        parameters = {"config": "configs/held.yaml", "overrides": ["store=other"]}
        up.post(f"deployments/{form['id']}/create_flow_run", parameters=parameters)
        up.wait_until(lambda: len(pipeline.calls()) == 2)
        family = family_of(up.process)
        check_the_password(up, family)
        assert addresses_of(family) <= {"127.0.0.1", "::ffff:127.0.0.1", "::1"}
    assert up.process.returncode == 0
    wait_until(lambda: not any(map(is_running, family)), seconds=20)
    assert not (project.store / "up.json").exists()

    pipeline.hold.unlink()
    with running_up(project, ending=signal.SIGTERM) as up:
        assert up.runs("preprocess", "CRASHED")
        up.wait_until(lambda: up.runs("held", "COMPLETED"))
    assert up.process.returncode == 0
    assert up.log.read_text().endswith("Stopped.\n")
    wait_until(lambda: not any(map(is_running, orphans)))
