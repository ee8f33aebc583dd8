"""Runs over `ray://`, from a machine that is no node, to a head that has nothing of Shardline."""

import secrets
import socket
import subprocess
import sys

import pytest

from tests.nodes import ray_cluster
from tests.projects import write_files

pytestmark = pytest.mark.server

STEPS = """
    import tempfile, time

    def double(batch):
        return {"x": [2 * x for x in batch["x"]]}

    def fit(session):
        session.report({"sum": sum(float(b["x"].sum()) for b in session.feed().epoch(0))})
        if session.epochs > 1:
            time.sleep(300)
        return tempfile.mkstemp()[1]
"""
FIRST_SERVER_DIES = """
    import os, sys

    def die_once():
        if not os.path.exists(__file__ + ".died"):
            open(__file__ + ".died", "w").close()
            os._exit(1)

    if "--mode=proxy" in sys.orig_argv:
        os.register_at_fork(after_in_child=die_once)
"""
SCRIPT = """
import sys, shardline
from shardline.cluster.connection import open_cluster
from shardline.errors import ClusterError
from shardline.pipeline import watching

config, address = sys.argv[1:]
with open_cluster(address, None):  # both runs share a connection, which is slow to make
    print(shardline.materialize(config, train=True).train.metrics, flush=True)
    with watching(lambda news: news.note.startswith("Epoch") and print("training", flush=True)):
        try:
            shardline.materialize(config, {"train.epochs": 2}, train=True)
        except ClusterError as error:
            print(error)
"""


def test_a_ray_client_maps_and_trains_and_says_when_it_is_cut_off(project, tmp_path, monkeypatch):
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    project.data([{"x": 1}] * 8).write({"steps.py": STEPS})
    project.configure(
        cluster=f"ray://127.0.0.1:{port}",
        store=str(tmp_path / "store"),
        stages=[{"name": "m", "map": "steps:double"}],
        feed={"batch_size": 4},
        train={"function": "steps:fit"},
    )
    monkeypatch.setenv("RAY_AUTH_MODE", "token")
    monkeypatch.setenv("RAY_AUTH_TOKEN", secrets.token_hex())
    monkeypatch.setenv("RAY_CLIENT_RECONNECT_GRACE_PERIOD", "1")
    absent = write_files(tmp_path / "absent", {"shardline/__init__.py": "import no_shardline"})
    write_files(absent, {"sitecustomize.py": FIRST_SERVER_DIES})
    head = {"CLIENT_PORT": str(port), "PYTHONPATH": str(absent)}
    command = [sys.executable, "-c", SCRIPT, project.config, project.settings["cluster"]]
    with (
        ray_cluster(head, blind_to=[project.root]) as cluster,
        subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as client,
    ):
        try:
            assert client.stdout.readline() == "{'sum': 16.0}\n"
            assert (absent / "sitecustomize.py.died").exists()
            assert client.stdout.readline() == "training\n"
            cluster.kill_head()
            assert "connection to the Ray cluster" in client.communicate(timeout=100)[0]
        finally:
            client.kill()
