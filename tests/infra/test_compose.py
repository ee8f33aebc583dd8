"""The compose file as Docker Compose itself resolves it, which needs no engine."""

import json
import os
import shutil
import subprocess
from pathlib import Path

import pytest

from shardline.project import init_project
from shardline.secrets import is_secret_name

FILE = Path(__file__).parents[2] / "infra/compose.yaml"
SECRETS = {
    name: f"given-{name}"
    for name in ("POSTGRES_PASSWORD", "PREFECT_PASSWORD", "RAY_AUTH_TOKEN", "S3_SECRET_KEY")
}

pytestmark = pytest.mark.skipif(
    not shutil.which("docker-compose") and "CI" not in os.environ,
    reason="docker-compose is not on PATH",
)


class RefusedError(Exception):
    pass


def resolve(file=FILE, variables=SECRETS):
    command = ["docker-compose", "--file", file, "--profile", "*", "config", "--format", "json"]
    environment = {"PATH": os.environ["PATH"], "HOME": os.environ["HOME"], **variables}
    done = subprocess.run(command, env=environment, capture_output=True, text=True)
    if done.returncode:
        raise RefusedError(done.stderr)
    return json.loads(done.stdout)["services"]


@pytest.fixture
def edited(tmp_path):
    def edit(old, new):
        assert old in FILE.read_text()
        (tmp_path / FILE.name).write_text(FILE.read_text().replace(old, new, 1))
        return tmp_path / FILE.name

    return edit


def exposed(services):
    return {
        name
        for name, service in services.items()
        if service.get("network_mode") == "host"
        or any(port.get("host_ip") != "127.0.0.1" for port in service.get("ports", []))
    }


def built_in_secrets(services):
    return {
        name
        for service in services.values()
        for name, value in service["environment"].items()
        if (is_secret_name(name) or name.endswith("_AUTH_STRING"))
        and not name.endswith("_ID")
        and not value.endswith(tuple(SECRETS.values()))
    }


@pytest.mark.parametrize(
    ("old", "new", "complaint"),
    [
        ("working_dir:", "work_dir:", "work_dir"),
        ("condition: service_healthy", "condition: healthy", "condition"),
        ("postgres: {condition", "mysql: {condition", "undefined service"),
        ("s3:/data", "buckets:/data", "undefined volume"),
    ],
)
def test_a_broken_copy_is_refused(edited, old, new, complaint):
    with pytest.raises(RefusedError, match=complaint):
        resolve(edited(old, new))


@pytest.mark.parametrize("name", SECRETS)
def test_a_missing_or_empty_secret_is_refused_by_name(name):
    others = {other: value for other, value in SECRETS.items() if other != name}
    for variables in (others, {**others, name: ""}):
        with pytest.raises(RefusedError, match=f"required variable {name} is missing"):
            resolve(variables=variables)


def test_every_secret_comes_from_the_user(edited):
    assert built_in_secrets(resolve()) == set()
    broken = edited("PASSWORD: *database-password", "PASSWORD: prefect")
    assert built_in_secrets(resolve(broken)) == {"PREFECT_SERVER_DATABASE_PASSWORD"}


def test_every_published_port_asks_for_a_secret():
    guards = {
        "prefect": "PREFECT_SERVER_API_AUTH_STRING",
        "ray-head": "RAY_AUTH_TOKEN",
        "s3": "AWS_SECRET_ACCESS_KEY",
    }
    published = {name: service for name, service in resolve().items() if "ports" in service}
    assert published.keys() == guards.keys()
    assert all(guards[name] in service["environment"] for name, service in published.items())


def test_ports_keep_to_loopback_unless_asked(edited):
    assert exposed(resolve()) == set()
    assert exposed(resolve(edited("${SHARDLINE_BIND:-127.0.0.1}:8265", "8265"))) == {"ray-head"}
    asked = resolve(variables={**SECRETS, "SHARDLINE_BIND": "0.0.0.0"})
    assert exposed(asked) == {"prefect", "ray-head", "s3"}


def test_services_have_health_checks_and_wait_for_each_other_to_be_ready():
    services = resolve()
    assert [name for name in services if "healthcheck" not in services[name]] == ["bucket"]

    def awaited(name):
        needs = services[name].get("depends_on", {})
        assert all(need["condition"] != "service_started" for need in needs.values())
        return set(needs).union(*map(awaited, needs))

    assert awaited("prefect-worker") == services.keys() - {"prefect-worker", "ray-gpu-worker"}


def test_a_new_project_has_every_file_that_its_copy_names(tmp_path):
    init_project(tmp_path)
    services = resolve(tmp_path / "infra/compose.yaml", {**SECRETS, "SHARDLINE": "a.whl"})
    worker = services["prefect-worker"]
    assert worker["build"]["context"] == worker["volumes"][0]["source"] == str(tmp_path)
    assert worker["build"]["args"] == {"SHARDLINE": "a.whl"}
    assert (tmp_path / worker["build"]["dockerfile"]).is_file()
    subprocess.run(["bash", "-n", worker["command"][1]], cwd=tmp_path, check=True)
