import json
import re
import socket
from datetime import UTC, datetime

import httpx
import pytest

from shardline.orchestration.shipped import is_as_shipped
from tests.waiting import wait_until

CONFIG = "configs/quickstart.yaml"
HEAVY = {"ray", "prefect", "tensorflow", "keras", "datasets", "numba"}


def imported(result):
    return set(re.findall(r"^import time:.*\| +(\w+)", result.stderr, re.MULTILINE))


def test_run_builds_trains_and_then_skips(project, ray_address, prefect_url):
    began = datetime.now(UTC).isoformat()  # other tests run the quick start on this server too
    project.init()
    env = {"PREFECT_API_URL": prefect_url, "PYTHONPROFILEIMPORTTIME": "1"}
    options = [CONFIG, "--set", f"cluster={ray_address}", "--json"]

    prepared = json.loads(project.cli("preprocess", *options, env=env).stdout)
    assert {stage["status"] for stage in prepared["stages"]} == {"ran"}
    assert prepared["train"] is None

    trained = json.loads(project.cli("train", *options, env=env).stdout)["train"]
    assert trained["status"] == "ran"
    assert trained["metrics"]["validation_accuracy"] > 0.9

    again = project.cli("run", *options, env=env)
    report = json.loads(again.stdout)
    assert {part["status"] for part in [*report["stages"], report["train"]]} == {"cached"}
    assert report["train"]["model"] == trained["model"]
    assert imported(again) & HEAVY == {"prefect"}

    planned = project.cli("plan", CONFIG, "--set", "train.learning_rate=1e-3", env=env)
    assert re.findall(r"(\w+) +stale +(.*?) *$", planned.stdout, re.MULTILINE) == [
        ("train", "learning_rate 0.02 → 0.001")
    ]
    assert "shardline" in imported(planned)
    assert not imported(planned) & HEAVY

    def states():
        ours = {"name": {"any_": ["quickstart: clean (train)"]}, "start_time": {"after_": began}}
        tasks = httpx.post(f"{prefect_url}/task_runs/filter", json={"task_runs": ours}).json()
        return sorted(task["state_name"] for task in tasks)

    wait_until(lambda: states() == ["Cached", "Cached", "Completed"], seconds=30, every=0.5)


def test_a_failing_function_gives_its_own_traceback_and_no_more(project, prefect_url):
    project.init().data([{"v": 0}]).map("def f(b):\n    print('noise')\n    raise KeyError('[b]')")
    env = {"PREFECT_API_URL": prefect_url}
    result = project.cli("preprocess", project.config, "--json", env=env, status=1)
    assert result.stdout == ""
    assert "Error: Stage m (train): on row 1 of in/000.jsonl:" in result.stderr
    assert result.stderr.endswith("KeyError: '[b]'\n")
    assert result.stderr.count('File "') == 1


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["nothing.yaml"], "Cannot read the config nothing.yaml"),
        ([CONFIG, "--set", "feed.sede=1"], "Did you mean seed?"),
        ([CONFIG, "--set", "source.splits.train=no.csv"], "no.csv"),
        ([CONFIG, "--set", "source.splits.train=no/*.csv"], "no/*.csv"),
        ([CONFIG, "--set", "stages.clean.map=tasks.transforms.text:claen"], "Did you mean clean?"),
        ([CONFIG, "--set", "train.model=tasks.modles:x"], "Did you mean models?"),
        ([CONFIG, "--set", "train.args.widht=3"], "argument 'widht'"),
        ([CONFIG, "--nonsense"], "--nonsense"),
    ],
)
def test_a_bad_call_is_refused_before_any_server_starts(project, arguments, message):
    result = project.init().forked("run", *arguments, status=2)
    assert message in result.stderr
    assert "Traceback" not in result.stderr
    assert not result.imported & HEAVY


@pytest.mark.slow
def test_a_prefect_server_that_does_not_answer_is_named(project):

    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        url = f"http://127.0.0.1:{closed.getsockname()[1]}/api"
        result = (
            project.init()
            .data([{"v": 1}])
            .cli("preprocess", project.config, env={"PREFECT_API_URL": url}, status=1)
        )
    assert f"{url}/ does not answer" in result.stderr


def test_init_keeps_the_files_that_are_there(project):
    result = project.write({"tasks/models.py": "mine"}).cli("init", ".")
    assert result.stdout.endswith("Next:\n  shardline run configs/quickstart.yaml\n")
    assert (project.root / "tasks/models.py").read_text() == "mine"
    assert (project.root / "flows/pipeline.py").is_file()


@pytest.mark.parametrize("flow", ["pipeline", "preprocess", "train"])
def test_only_a_flow_that_nobody_has_edited_is_run_ahead_of(project, flow):
    """After a change to the shipped flows or tasks, add their digests to `shipped.py`."""
    assert is_as_shipped(project.init().root, flow)
    project.edit("tasks/stages.py", "NO_CACHE, ", "NO_CACHE, retries=1, ")
    assert not is_as_shipped(project.root, flow)
