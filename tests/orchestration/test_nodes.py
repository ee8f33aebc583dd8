import json
import shutil
import subprocess
import sys

import pytest

import shardline
from shardline.cluster.shipping.package import LIBRARY
from tests.nodes import ray_cluster
from tests.projects import Project
from tests.waiting import wait_until

SHARDS = 8
STEPS = """
    import os, time
    from pathlib import Path

    def f(batch, log, hold, words, folder):  # no fingerprint covers RANK
        with open(log, "a") as file:
            print(os.getenv("RANK"), batch["v"][0], file=file)
        while batch["v"][0] >= 2 and os.path.exists(hold):
            time.sleep(0.1)
        texts = [Path(words).name, Path(words).read_text(), Path(folder, "a/b.txt").read_text()]
        return {"text": [" ".join(texts)]}
"""
SCRIPT = """
    import sys, numpy, shardline

    TENS = numpy.arange(100) * 10
    rows = shardline.read("in/*", store=sys.argv[1], cluster=sys.argv[2])
    print(rows.map(lambda batch: {"ten": TENS[batch["v"]]}).dataset()["ten"])
"""
TRAINING = """
    def fit(session, words):
        return words
"""


@pytest.fixture(scope="module")
def cluster(s3, prefect_url):
    with ray_cluster(s3.environment) as cluster:
        yield cluster


class Work:
    """A pipeline whose declared files are ignored or outside it. It logs who maps what."""

    def __init__(self, folder, prefect_url):
        self.home, self.log, self.hold = folder / "home", folder / "log", folder / "hold"
        self.env = {"PREFECT_API_URL": prefect_url}
        self.log.touch()
        self.project = Project(self.home / "project").init()
        self.project.data(*([{"v": value}] for value in range(SHARDS)))
        self.project.write(
            {".gitignore": "big/", "big/a/b.txt": "ignored", "../words.txt": "outside"}
        )
        self.project.map(
            STEPS,
            args={"log": str(self.log), "hold": str(self.hold)},
            files={"words": str(self.home / "words.txt"), "folder": "big"},
        )

    def calls(self):
        return [tuple(line.split()) for line in self.log.read_text().splitlines()]

    def is_held_on(self, node):
        return any(name == node and int(value) >= 2 for name, value in self.calls())

    def local_digest(self):
        self.project.materialize()
        self.log.write_text("")
        return self.project.open().digest


@pytest.fixture
def work(tmp_path, prefect_url):
    return Work(tmp_path, prefect_url)


def last_dataset(output):
    return shardline.Dataset.open(json.loads(output)["stages"][-1]["manifest"])


def finish(process):
    out, err = process.communicate(timeout=300)
    assert process.returncode == 0, err
    assert "Traceback" not in err
    return out


def test_a_job_needs_no_shared_folder_and_outlives_a_node(cluster, work, s3_prefix):
    digest = work.local_digest()
    work.hold.touch()
    options = ["--address", cluster.dashboard, "--set", f"store={s3_prefix}", "--json"]
    with (
        cluster.node("doomed") as kill,
        work.project.start("submit", "pipeline.yaml", *options, env=work.env) as submit,
    ):
        try:
            assert "Submitted" in (line := submit.stderr.readline()), line + submit.stderr.read()
            shutil.rmtree(work.home)
            wait_until(lambda: work.is_held_on("head") and work.is_held_on("doomed"), alive=submit)
            kill()
            work.hold.unlink()
            data = last_dataset(finish(submit))
        finally:
            submit.terminate()
    assert data.digest == digest
    assert set(data.to_arrow()["text"].to_pylist()) == {"words.txt outside ignored"}
    assert len(work.calls()) == SHARDS + 1  # the shard in flight, and no other, is done twice


def test_a_run_brings_all_that_a_late_node_lacks(cluster, work, s3_prefix):
    digest = work.local_digest()
    work.hold.touch()
    train = {"function": "own:fit", "workers": 2, "files": {"words": str(work.home / "words.txt")}}
    work.project.write({"own.py": TRAINING})
    work.project.configure(cluster=cluster.address, store=s3_prefix)
    work.project.configure(train=train, feed={"batch_size": 2})
    with work.project.start("run", "pipeline.yaml", "--json", env=work.env) as run:
        try:
            wait_until(lambda: work.is_held_on("head"), alive=run)
            with cluster.node("late", blind_to=[work.home, LIBRARY]):
                wait_until(lambda: work.is_held_on("late"), alive=run)
                work.hold.unlink()
                output = finish(run)
        finally:
            run.terminate()
    assert last_dataset(output).digest == digest
    assert len(json.loads(output)["train"]["workers"]) == 2
    assert len(work.calls()) == SHARDS

    def archives():
        return [path for path in work.project.open().store.files.walk("blobs") if ".zip" in path]

    assert len(archives()) == 2
    work.project.cli("gc", "pipeline.yaml", "--unfinished-days", 0)
    assert not archives()
    work.project.cli("verify", "pipeline.yaml")


def test_code_captured_from_a_script_travels_with_its_values(cluster, work, s3_prefix):
    work.project.write({"script.py": SCRIPT})
    command = [sys.executable, "script.py", s3_prefix, cluster.address]
    with cluster.node("far", blind_to=[work.home]):
        output = subprocess.check_output(command, cwd=work.project.root, text=True, timeout=300)
    assert output.splitlines()[-1] == str([10 * value for value in range(SHARDS)])


def test_a_node_that_sees_no_store_or_source_is_named(cluster, work, s3_prefix):
    work.project.configure(cluster=cluster.address)
    with cluster.node("blind", blind_to=[work.home]):
        errors = work.project.cli("preprocess", "pipeline.yaml", env=work.env, status=1).stderr
        assert f"does not see the store {work.project.store}. Set `store`" in errors
        assert "The node " in errors
        assert not list(work.project.store.glob("records/*"))

        work.project.write({".gitignore": "in/"}).configure(store=s3_prefix)
        errors = work.project.cli("preprocess", "pipeline.yaml", env=work.env, status=1).stderr
        assert "does not see the source file in/0" in errors
    assert not work.calls()
