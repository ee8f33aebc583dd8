"""With nothing set up, a run brings its own Prefect and Ray, and takes them away again."""

import json
import os
import re
import signal
import sqlite3
from contextlib import closing, suppress
from functools import partial
from itertools import takewhile
from pathlib import Path

import psutil
import pytest

from tests.overlapping import SHARDS, calls, decode, model, overlapping
from tests.processes import addresses_of, family_of, is_running
from tests.waiting import wait_until

pytestmark = pytest.mark.skipif(not psutil.LINUX, reason="reads the sockets of other processes")

NOTE_IMPORTS = """
    import sys, threading

    def note(event, arguments):
        if event == "import" and arguments[0] == "prefect":
            open(f"../prefect imported in {threading.current_thread().name}", "w").close()

    sys.addaudithook(note)
"""


def prefect_home():
    """The same for every test, as its database takes long to make."""
    return Path.home() / ".prefect"


def recorded_of(name, table, column="state_name"):
    key = "id" if table == "flow_run" else "flow_run_id"
    query = f"select {column} from {table} where {key} in (select id from flow_run where name = ?)"
    with (
        suppress(sqlite3.OperationalError),  # the server has yet to make it
        closing(sqlite3.connect(f"file:{prefect_home()}/prefect.db?mode=rw", uri=True)) as database,
    ):
        return [value for (value,) in database.execute(query, [name])]
    return []


def server_of(run):
    with suppress(psutil.Error):
        return next((p for p in family_of(run) if ".embedded" in " ".join(p.cmdline())), None)


@pytest.mark.xdist_group("own-servers")
@pytest.mark.parametrize("ending", [signal.SIGINT, signal.SIGKILL], ids=lambda s: s.name)
def test_it_keeps_to_loopback_and_leaves_no_process(project, tmp_path, ending):
    started = tmp_path / "started"
    code = f"import os, time\ndef f(b):\n    os.mkdir({str(started)!r})\n    time.sleep(600)"
    project.init().data([{"v": 1}]).map(code).configure(cluster="local")
    with project.start("run", project.config, start_new_session=True) as run:
        try:
            wait_until(started.exists, alive=run)
            family = family_of(run)
            commands = " ".join(" ".join(child.cmdline()) for child in family)
            addresses = addresses_of(family)
        finally:
            # A terminal sends Ctrl-C to the whole group, and `kill -9` hits the one process.
            (os.killpg if ending == signal.SIGINT else os.kill)(run.pid, ending)
        try:
            _, errors = run.communicate(timeout=120)
        finally:
            run.kill()

    assert "raylet" in commands
    assert "dashboard.py" not in commands  # the process that would ask for cloud metadata
    assert addresses <= {"127.0.0.1", "::ffff:127.0.0.1", "::1"}
    wait_until(lambda: not any(map(is_running, family)), seconds=50)  # Ray's own limit is 60
    if ending == signal.SIGINT:
        assert run.returncode == 1
        assert errors.endswith("Stopped. Finished shards are kept.\n")
        assert "Traceback" not in errors


@pytest.mark.xdist_group("own-servers")
def test_a_first_run_is_quiet_and_each_run_is_recorded_after_its_answer(project, tmp_path):
    """With oneDNN on, TensorFlow prints what it does on an Intel processor."""
    (home := tmp_path / "home").mkdir()
    (home / "ray_bootstrap_config.yaml").write_text("{}")
    env = {"HOME": str(home), "PREFECT_HOME": str(prefect_home()), "TF_ENABLE_ONEDNN_OPTS": "1"}
    arguments = "run", "configs/quickstart.yaml", "--set", "name=cold", "--json"
    recorded = partial(recorded_of, "cold")
    project.init().edit(
        "tasks/models.py", "    return model", "    print('mine')\n    return model"
    )
    first = project.cli(*arguments, env=env)
    assert json.loads(first.stdout)["train"]["status"] == "ran"
    notes = "Train", "Epoch", "Waiting for 1"  # on a busy machine, training waits for its CPU
    rest = [line for line in first.stderr.splitlines() if not line.startswith(notes)]
    assert [line[-4:] for line in rest] == ["mine"], first.stderr
    assert set(tasks := recorded("task_run")) == {"Completed"}
    assert sum("accuracy" in line for line in recorded("log", "message")) == 3

    with project.start(*arguments, env=env) as again:
        answer = "".join(takewhile(lambda line: line != "}\n", again.stdout))
        assert recorded("flow_run") == ["Completed"]
        assert again.communicate(timeout=120) == ("", "")
    assert again.returncode == 0
    assert json.loads(answer + "}")["train"]["status"] == "cached"
    assert recorded("flow_run") == ["Completed"] * 2
    assert recorded("task_run").count("Cached") == len(tasks)


@pytest.mark.xdist_group("own-servers")
def test_retries_in_prefects_settings_count_for_the_shipped_flows(project, tmp_path):
    code = f"""
        import os
        def f(batch):
            if not os.path.exists({str(tmp_path / "tried")!r}):
                os.mkdir({str(tmp_path / "tried")!r})
                raise ConnectionError("down")
            return batch
    """
    project.init().data([{"v": 1}]).map(code).configure(cluster="local")
    project.write({"prefect.toml": "tasks.default_retries = 1"}).cli("preprocess", project.config)
    assert project.rows() == [{"v": 1}]


@pytest.mark.xdist_group("own-servers")
def test_the_work_outlives_its_server_and_warns_once(project, tmp_path):
    stages = [decode("go"), {"name": "label", "map": "steps:label"}]
    overlapping(project.init()).configure(name="orphan", cluster="local", stages=stages)
    with project.start("preprocess", project.config, "--json") as run:
        try:
            wait_until(lambda: "Running" in recorded_of("orphan", "task_run"), alive=run, every=0.2)
            server_of(run).kill()
            (tmp_path / "notes/go").mkdir(parents=True)
            answer, errors = run.communicate(timeout=120)
        finally:
            run.kill()
    assert [stage["shards_run"] for stage in json.loads(answer)["stages"]] == [SHARDS] * 3
    assert errors.startswith("Warning: Prefect could not record the run. ")
    assert (run.returncode, errors.count("\n")) == (0, 1), errors


@pytest.mark.xdist_group("own-servers")
def test_a_flow_that_leads_says_plainly_that_its_server_is_gone(project, tmp_path):
    overlapping(project.init()).configure(stages=[decode("go")])
    log, env = tmp_path / "log", {"PREFECT_CLIENT_MAX_RETRIES": "0"}
    with log.open("w") as out, project.start("run", project.config, env=env, output=out) as run:
        try:
            wait_until(lambda: calls(project, "decode"), alive=run)
            server_of(run).kill()
            (tmp_path / "notes/go").mkdir()
            wait_until(lambda: re.search("Error: .*\n|Traceback", log.read_text()), alive=run)
        finally:
            run.kill()
    assert "Error: The Prefect server does not answer." in log.read_text()
    assert "Traceback" not in log.read_text()
    assert project.plan().is_cached


@pytest.mark.xdist_group("own-servers")
def test_a_failure_is_printed_before_it_is_recorded_with_all_its_notes(project, tmp_path):
    """The model fails on a shard early, and never gets a task, as the stage before it fails."""
    stages = [decode("go", fails=[SHARDS - 1]), model(args={"fails": [0]})]
    overlapping(project.init()).configure(name="failing", cluster="local", stages=stages)
    project.write({"site/sitecustomize.py": NOTE_IMPORTS})
    path = os.pathsep.join(filter(None, [f"{project.root}/site", os.environ.get("PYTHONPATH")]))
    env = {"RAY_OVERRIDE_RESOURCES": '{"CPU": 2, "GPU": 1}', "PYTHONPATH": path}
    note, log = "model (train): A shard failed, and is tried again", tmp_path / "log"
    with (
        log.open("w") as out,
        project.start("preprocess", project.config, env=env, output=out) as run,
    ):
        server = wait_until(lambda: server_of(run), alive=run)
        server.suspend()
        try:
            wait_until(lambda: note in log.read_text(), alive=run)
            (tmp_path / "notes/go").mkdir()
            wait_until(lambda: "ValueError: decode broke" in log.read_text(), alive=run, seconds=60)
        finally:
            server.resume()
        assert run.wait(120) == 1
    assert log.read_text().count("decode broke\n") == 1
    assert "Warning" not in log.read_text()
    assert recorded_of("failing", "flow_run") == ["Failed"]
    assert sum(note in line for line in recorded_of("failing", "log", "message")) == 1
    # In any other thread it would race with Ray's first task, which imports the same packages.
    assert [file.name.split()[-1] for file in tmp_path.glob("prefect imported *")] == ["MainThread"]
