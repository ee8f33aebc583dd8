"""What runs leave in Prefect, read through its API."""

import json
import os
import re
import subprocess
import sys
from collections import Counter

import psutil
import pytest

from tests.processes import is_running
from tests.projects import jsonl
from tests.services import Api
from tests.store.damage import flip
from tests.waiting import wait_until

STEPS = """
    import os, time

    def fail(batch):
        raise KeyError("no such thing")

    def hold_last(batch, log):
        if batch["v"] == [1]:
            with open(log, "a") as file:
                print(os.getpid(), file=file)
            time.sleep(600)
        return {}
"""

BROKEN_ARTIFACT = """
from prefect import flow
from shardline.orchestration.ui.artifacts import Artifact
from shardline.orchestration.ui.poster import posting

@flow(flow_run_name="unposted")
def post():
    with posting() as poster:
        poster.post("Not a key", lambda: Artifact("markdown", "", "lost"))
        poster.post("unmade", lambda: 1 / 0)
        poster.post("fine", lambda: Artifact("markdown", "", "kept"))

post()
"""

RETRIED = """
from prefect import flow, runtime
from prefect.artifacts import create_markdown_artifact
from shardline.orchestration.ui.artifacts import Artifact
from shardline.orchestration.ui.poster import posting

@flow(flow_run_name="tried-twice", retries=1, persist_result=False)
def post():
    count = runtime.flow_run.run_count
    create_markdown_artifact("the user's own", f"own{count}")
    with posting() as poster:
        poster.post(f"try{count}", lambda: Artifact("markdown", "", "ours"))
    assert count == 2

post()
"""


class Seen:
    """The one flow run of a name."""

    def __init__(self, api, name):
        self.post = Api(api, None).post
        started = {"name": {"any_": [name]}, "start_time": {"is_null_": False}}
        [run] = wait_until(lambda: self.post("flow_runs/filter", flow_runs=started), every=0.5)
        self.id = run["id"]

    def list(self, kind):
        return self.post(f"{kind}/filter", flow_runs={"id": {"any_": [self.id]}})

    def state(self):
        return self.list("flow_runs")[0]["state"]

    def tasks(self):
        return {task["name"]: task["state_name"] for task in self.list("task_runs")}

    def artifacts(self):
        return {artifact["key"]: artifact["data"] for artifact in self.list("artifacts")}

    def log(self):
        lines = self.post("logs/filter", logs={"flow_run_id": {"any_": [self.id]}})
        return "\n".join(line["message"] for line in lines)


def statuses(table):
    return [(row["stage"], row["status"]) for row in json.loads(table)]


def configure(up, name, stage, **settings):
    """Two shards, through `stage` and then one more."""
    config = {
        "name": name,
        "store": f"{name}/store",
        "source": {"splits": {"train": f"{name}/*.jsonl"}},
        "stages": [{"name": "first", **stage}, {"name": "later", "map": "ui_steps:fail"}],
    }
    files = {f"{name}/{v}.jsonl": jsonl([{"v": v}]) for v in (0, 1)}
    up.project.write({"ui_steps.py": STEPS, **files})
    up.project.write({f"configs/{name}.yaml": json.dumps(config | settings)})
    return up.project.root / f"configs/{name}.yaml"


def test_a_workers_error_is_logged_with_the_users_frames_alone(up):
    up.project.cli("preprocess", configure(up, "raising", {"map": "ui_steps:fail"}), status=1)
    run = Seen(up.api, "raising")
    assert run.state()["type"] == "FAILED"
    assert statuses(run.artifacts()["raising-steps"]) == [
        ("source", "ran"),
        ("first", "failed"),
        ("later", "not started"),
    ]
    tasks = {"raising: source (train)": "Completed", "raising: first (train)": "Failed"}
    up.wait_until(lambda: run.tasks() == tasks)
    log = run.log()
    assert "StageError" not in log
    assert '\n    raise KeyError("no such thing")\n' in log
    assert all("ui_steps.py" in line for line in log.splitlines() if 'File "' in line)


def cancel_in_mid_stage(up, name, log):
    run = Seen(up.api, name)
    up.wait_until(lambda: run.artifacts().get(f"{name}-progress-first-train") == 50)
    worker = psutil.Process(int(up.wait_until(lambda: log.exists() and log.read_text())))
    run.post(f"flow_runs/{run.id}/set_state", state={"type": "CANCELLING"})
    up.wait_until(lambda: not is_running(worker))
    up.wait_until(lambda: run.state()["type"] == "CANCELLED")
    return run


@pytest.fixture
def held(tmp_path):
    log = tmp_path / "worker.pid"
    return log, {"map": "ui_steps:hold_last", "args": {"log": str(log)}}


def test_cancelling_stops_a_commands_ray_work(up, held):
    log, stage = held
    with up.project.start("preprocess", configure(up, "command", stage)) as process:
        try:
            run = cancel_in_mid_stage(up, "command", log)
            _, errors = process.communicate(timeout=120)
        finally:
            process.kill()
    assert process.returncode == 1
    assert errors.endswith("Error: The run was cancelled in Prefect. Finished shards are kept.\n")
    assert "Traceback" not in errors + run.log()
    assert run.state()["type"] == "CANCELLED"
    assert ("first", "stopped") in statuses(run.artifacts()["command-steps"])
    up.wait_until(lambda: run.tasks()["command: first (train)"] == "Stopped")


def test_cancelling_stops_a_deployments_ray_work(up, held):
    log, stage = held
    config = configure(up, "deployed", stage, schedule={"cron": "0 0 29 2 *", "flow": "preprocess"})
    named = {"name": {"any_": ["deployed"]}}
    try:
        [deployment] = up.wait_until(lambda: up.list("deployments", deployments=named))
        up.post(f"deployments/{deployment['id']}/create_flow_run")
        assert "Traceback" not in cancel_in_mid_stage(up, "deployed", log).log()
    finally:
        config.unlink()


def test_an_artifact_that_cannot_be_posted_is_only_a_warning(up, monkeypatch):
    monkeypatch.setenv("PREFECT_API_URL", up.api)
    monkeypatch.setenv("DO_NOT_TRACK", "1")
    subprocess.run([sys.executable, "-c", BROKEN_ARTIFACT], check=True, timeout=300)
    run = Seen(up.api, "unposted")
    assert run.state()["type"] == "COMPLETED"
    assert run.artifacts() == {"fine": "kept"}
    assert run.log().count("was not posted") == 2


def test_a_task_with_retries_is_tried_again_and_warnings_are_shown(project, prefect_url, tmp_path):
    code = f"""
        import os
        def f(batch):
            if not os.path.exists({str(tmp_path / "tried")!r}):
                os.mkdir({str(tmp_path / "tried")!r})
                raise ConnectionError("down")
            return {{"v": []}}
    """
    project.init().data([{"v": 0}]).map(code).configure(name="retried")
    project.edit("tasks/stages.py", "@task(", "@task(retries=2,")
    project.cli("preprocess", project.config, env={"PREFECT_API_URL": prefect_url})
    run = Seen(prefect_url, "retried")
    assert run.state()["type"] == "COMPLETED"
    [row] = json.loads(run.artifacts()["retried-warnings"])
    assert row["warning"].startswith("m: the split train is left with no rows")


OWN_TASK = """
from prefect import task

@task
def audit(run, step):
    if len(open_dataset(run.pipeline.root / "pipeline.yaml", stage=step.name)) < MINIMUM:
        raise ValueError("too few rows")
"""


@pytest.mark.parametrize(("minimum", "status"), [(1, 0), (9, 1)])
def test_branches_form_a_graph_with_the_flows_own_task_in_it(project, prefect_url, minimum, status):
    del project.init().data([{"v": 0}, {"v": 1}]).settings["source"]
    stages = [
        {"name": "some", "where": "v > 0", "from": "b"},
        {"name": "all", "concat": ["a", "some"]},
    ]
    sources = {name: {"splits": {"train": "in/*"}} for name in "ab"}
    project.configure(name=f"graph{minimum}", sources=sources, stages=stages)
    own = "from shardline import open_dataset" + OWN_TASK.replace("MINIMUM", str(minimum))
    project.edit("flows/preprocess.py", "@flow(", f"{own}\n@flow(")
    added = """        if step.name == "some":
                    futures.add(step, audit.submit(run, step, wait_for=futures["some"]))
        return run.report()"""
    project.edit("flows/preprocess.py", "return run.report()", added)
    env = {"PREFECT_API_URL": prefect_url}
    ended = project.cli("preprocess", project.config, env=env, status=status)

    run = Seen(prefect_url, f"graph{minimum}")
    tasks = wait_until(lambda: len(found := run.list("task_runs")) == 5 - status and found)
    names = {task["id"]: re.sub(r".*: | \(train\)|-\w+$", "", task["name"]) for task in tasks}
    edges = {
        (names[before["id"]], names[task["id"]])
        for task in tasks
        for before in task["task_inputs"].get("wait_for", ())
    }
    first = {("b", "some"), ("some", "audit")}
    if status:
        assert edges == first
        assert "too few rows" in ended.stderr
    else:
        assert edges == first | {("a", "all"), ("some", "all"), ("audit", "all")}
        assert "Dropped by ` some `: 1" in run.artifacts()["graph1-dataset-train"]


def test_a_run_with_the_embedded_server_is_whole_in_another(project, prefect_url):
    """The servers share only their database. Cached steps end in a burst, just before the stop."""
    copies = [{"name": f"copy{i}", "map": "steps:copy"} for i in range(15)]
    invert = {"name": "invert", "map": "steps:invert", "max_bad_rows": 1}
    code = "def copy(b): return b\ndef invert(b): return {'w': [1 / v for v in b['v']]}"
    project.init().data([{"v": 0}, {"v": 1}]).write({"steps.py": code})
    project.configure(name="earlier", stages=[invert, *copies]).materialize()
    project.cli("preprocess", project.config, "--force", "source")

    run = Seen(prefect_url, "earlier")
    assert Counter(run.tasks().values()) == {"Completed": 1, "Cached": 16}
    artifacts = run.artifacts()
    assert statuses(artifacts.pop("earlier-steps"))[:2] == [("source", "ran"), ("invert", "cached")]
    assert "ZeroDivisionError" in artifacts.pop("earlier-dataset-train").split("Set aside by")[1]
    assert artifacts == {}
    assert run.log().count("Its lineage is unchanged.") == 16


def test_a_failed_check_shows_its_counts_and_rows(project, prefect_url):
    check = {"rules": {"positive": "v > 0"}, "min_rows": 9}
    stages = [{"name": "sound", "check": check}, {"name": "later", "where": "v > 0"}]
    project.init().data([{"v": 1, "note": "fine"}, {"v": -7, "note": "odd"}])
    project.configure(name="checked", stages=stages)
    ended = project.cli(
        "preprocess", project.config, env={"PREFECT_API_URL": prefect_url}, status=1
    )

    run = Seen(prefect_url, "checked")
    wait_until(lambda: "last good version" in run.log())
    for text in (run.log(), run.state()["message"], ended.stderr):
        assert "1 of 2 rows break the rule positive (v > 0)" in text
        assert 'in/000.jsonl: {"v": -7, "note": "odd"}' in text
        assert "there are 2 rows, and min_rows is 9" in text
    assert run.state()["type"] == "FAILED"
    assert statuses(run.artifacts()["checked-steps"])[1:] == [
        ("sound", "failed"),
        ("later", "not started"),
    ]


def test_a_cached_run_posts_its_card_again_and_reads_no_shard(project, prefect_url):
    project.init().data([{"v": 1}]).configure(name="again")
    env = {"PREFECT_API_URL": prefect_url}
    project.cli("preprocess", project.config, env=env)
    run = Seen(prefect_url, "again")
    flip(project.store / project.open().manifest.shards[0].blob.path)
    project.cli("preprocess", project.config, env=env)
    cards = run.post("artifacts/filter", artifacts={"key": {"any_": ["again-dataset-train"]}})
    first, second = (card["data"] for card in cards)
    assert "### Histograms" in first == second


def test_a_retry_removes_what_the_last_try_posted(prefect_url):
    environment = os.environ | {"PREFECT_API_URL": prefect_url}
    subprocess.run([sys.executable, "-c", RETRIED], env=environment, check=True)
    keys = filter(None, Seen(prefect_url, "tried-twice").artifacts())  # a result has no key
    assert set(keys) == {"own1", "own2", "try2"}
