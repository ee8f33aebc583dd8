"""With nothing set up, a run brings its own Prefect and Ray, and takes them away again."""

import json
import os
import signal
import sqlite3
from contextlib import closing
from itertools import takewhile
from pathlib import Path

import psutil
import pytest

from tests.processes import addresses_of, family_of, is_running
from tests.waiting import wait_until

pytestmark = pytest.mark.skipif(not psutil.LINUX, reason="reads the sockets of other processes")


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
    prefect = Path.home() / ".prefect"  # which takes long to make anew
    env = {"HOME": str(home), "PREFECT_HOME": str(prefect), "TF_ENABLE_ONEDNN_OPTS": "1"}
    arguments = "run", "configs/quickstart.yaml", "--set", "name=cold", "--json"

    def recorded(table, column="state_name"):
        own = "select id from flow_run where name = 'cold'"
        key = "id" if table == "flow_run" else "flow_run_id"
        with closing(sqlite3.connect(prefect / "prefect.db")) as database:
            rows = database.execute(f"select {column} from {table} where {key} in ({own})")
            return [value for (value,) in rows]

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
