"""The Dockerfile under Docker's parser, and its install step on the files that a build is sent."""

import os
import shutil
import subprocess
import sys
from importlib import import_module
from pathlib import Path

import pytest
from docker.utils.build import exclude_paths
from hatchling.builders.wheel import WheelBuilder

from shardline.cluster.local_ray import QUIET_RAY
from shardline.orchestration.server import QUIET_PREFECT
from shardline.project import init_project

# The parser has wheels for few platforms, so only CI insists on it.
dockerfile = (import_module if "CI" in os.environ else pytest.importorskip)("dockerfile")

ROOT = Path(__file__).parents[2]
TEXT = (ROOT / "infra/Dockerfile").read_text()
KNOWN = {name.upper() for name in dockerfile.all_cmds()}


def stages(text):
    """Each stage's instructions, after those of the stage that it starts from."""
    found = {}
    for step in dockerfile.parse_string(text):
        if step.cmd not in KNOWN:
            raise ValueError(f"Unknown instruction {step.cmd}")
        if step.cmd == "FROM":
            base, _, name = step.value
            steps = found[name] = [*found.get(base, [])]
        steps.append(step)
    return found


def user(steps):
    return ["root", *(step.value[0] for step in steps if step.cmd == "USER")][-1]


def send(project, context):
    """Copy what the ignore file lets through."""
    lines = (project / "infra/Dockerfile.dockerignore").read_text().splitlines()
    patterns = [line for line in lines if not line.startswith("#")]
    paths = exclude_paths(str(project), patterns, dockerfile="infra/Dockerfile")
    files = {name for name in paths if (project / name).is_file()}
    for name in files:
        (context / name).parent.mkdir(parents=True, exist_ok=True)
        shutil.copyfile(project / name, context / name)
    return files


def install(project, source, folder):
    """Run the install step offline, for Shardline alone, into `folder/site`."""
    send(project, folder / "context")
    environment = {
        **os.environ,
        "PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}",
        "PIP_TARGET": str(folder / "site"),
        "PIP_NO_INDEX": "1",
        "PIP_NO_DEPS": "1",
        "PIP_NO_BUILD_ISOLATION": "0",  # pip reads this one inverted
    }
    command = ["sh", folder / "context/infra/install.sh", source]
    return subprocess.run(command, env=environment, capture_output=True, text=True)


@pytest.fixture
def new_project(tmp_path):
    init_project(tmp_path / "project")
    return tmp_path / "project"


@pytest.mark.parametrize("target", ["cpu", "gpu"])
def test_no_target_runs_as_root(target):
    assert user(stages(TEXT)[target]) == "1000"  # `runAsNonRoot` needs a number
    assert user(stages(TEXT.replace("USER 1000", ""))[target]) == "root"


@pytest.mark.parametrize("target", ["cpu", "gpu"])
def test_every_target_asks_for_a_token_and_reports_to_no_one(target):
    settings = " ".join(step.original for step in stages(TEXT)[target] if step.cmd == "ENV").split()
    usage = "RAY_USAGE_STATS_ENABLED"
    wanted = {"RAY_AUTH_MODE": "token", usage: QUIET_RAY[usage], **QUIET_PREFECT}
    assert {f"{name}={value}" for name, value in wanted.items()} <= set(settings)


@pytest.mark.parametrize(
    ("old", "new", "error"),
    [
        ("WORKDIR", "WORKDIRECTORY", ValueError),
        ("update \\\n", "update\n", ValueError),
        ("DO_NOT_TRACK=1", "DO_NOT_TRACK", dockerfile.GoParseError),
    ],
)
def test_a_broken_copy_is_refused(old, new, error):
    with pytest.raises(error):
        stages(TEXT.replace(old, new))


def test_the_store_the_data_and_secrets_stay_out_of_a_build(new_project, write, tmp_path):
    private = [".shardline/blobs/a", ".venv/bin/python", ".env", "infra/.env", "dist/notes.txt"]
    write(new_project, dict.fromkeys([*private, "dist/a.whl"], ""))
    sent = send(new_project, tmp_path / "context")
    assert sent == {"infra/Dockerfile", "infra/install.sh", "prefect.yaml", "dist/a.whl"}


@pytest.mark.slow
def test_a_checkout_installs_itself(tmp_path):
    done = install(ROOT, "", tmp_path)
    assert done.returncode == 0, done.stderr
    assert (tmp_path / "site/shardline/cli/__init__.py").is_file()


@pytest.mark.slow
def test_a_new_project_installs_a_wheel(new_project, tmp_path):
    (wheel,) = WheelBuilder(str(ROOT)).build(
        directory=str(new_project / "dist"), versions=["standard"]
    )
    done = install(new_project, f"dist/{Path(wheel).name}", tmp_path)
    assert done.returncode == 0, done.stderr
    assert (tmp_path / "site/shardline/cli/__init__.py").is_file()


def test_a_new_project_without_a_source_is_told_what_to_set(new_project, tmp_path):
    done = install(new_project, "", tmp_path)
    assert done.returncode == 2
    assert "build argument SHARDLINE" in done.stderr
