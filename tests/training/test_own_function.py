import json
import subprocess
import sys
from pathlib import Path

import pytest

from shardline import ConfigError, StageError
from shardline.errors import ClusterError

LOOP = """
    import json, os, tempfile

    def add_up(session, fail_in=None):
        feed, total = session.feed(), 0
        if session.resume:
            assert session.resume.path.suffix == ".txt"
            total = int(session.resume.path.read_text())
        for epoch in range(session.resume.epoch if session.resume else 0, session.epochs):
            assert epoch != fail_in, "no luck"
            total += sum(int(batch["v"].sum()) for batch in feed.epoch(epoch))
            session.report({"total": total})
            session.checkpoint(lambda path: path.write_text(str(total)), epoch + 1, suffix=".txt")
        with tempfile.NamedTemporaryFile("w", suffix=".json", delete=False) as file:
            json.dump({"total": total, "world_size": os.environ.get("WORLD_SIZE")}, file)
        return file.name

    def forgetful(session):
        pass

    def dying(session):
        os._exit(1)

    def show_gpu(session):
        open(f"gpu{session.rank}", "w").write(os.environ["CUDA_VISIBLE_DEVICES"])
        return add_up(session)
"""


@pytest.fixture
def project(project):
    project.data([{"v": 1}] * 8).write({"loop.py": LOOP})
    return project.configure(feed={"batch_size": 4}, train={"function": "loop:add_up", "epochs": 2})


def test_it_gets_its_share_of_the_feed_and_its_file_is_stored(project, ray_address):
    report = project.materialize({"cluster": ray_address, "train.workers": 2}, train=True).train
    assert report.history == [{"total": 4}, {"total": 8}]
    assert json.loads(Path(report.model).read_text()) == {"total": 8, "world_size": "2"}
    assert [len(worker["epochs"]) for worker in report.workers] == [2, 2]


def test_it_continues_from_its_checkpoint(project):
    project.materialize(train=True)
    report = project.materialize({"train.epochs": 3}, train=True).train
    assert report.metrics == {"total": 24}
    assert [speed["epoch"] for speed in report.workers[0]["epochs"]] == [3]


@pytest.mark.parametrize(
    ("overrides", "error", "message"),
    [
        ({"train.args.fail_in": 1}, StageError, "AssertionError: no luck"),
        ({"train.function": "loop:forgetful"}, ConfigError, "must return a Keras model, or"),
        ({"train.function": "loop:dying", "train.restarts": 1}, ClusterError, "lost 2 times"),
        ({"train.workers": 4}, ClusterError, r"needs 4 × \(1 CPU\), and the cluster has 2 CPU"),
        ({"train.device": "gpu"}, ClusterError, "the cluster has 2 CPU, 0 GPU"),
    ],
)
def test_what_cannot_work_is_an_error_and_no_hang(project, ray_address, overrides, error, message):
    with pytest.raises(error, match=message):
        project.materialize({"cluster": ray_address} | overrides, train=True)


@pytest.mark.server
def test_each_worker_gets_a_gpu_of_its_own_when_the_cluster_has_them(project):
    """Ray's GPUs are logical, so this needs none. It does need a cluster of its own."""
    project.map(
        "import os\ndef f(b): open('gpu-map', 'w').write(os.environ['CUDA_VISIBLE_DEVICES'])",
        gpus=1,
    )
    script = """if True:
        import ray, shardline
        ray.init("local", num_cpus=2, num_gpus=2, include_dashboard=False)
        overrides = {"cluster": "local", "train.workers": 2, "train.function": "loop:show_gpu"}
        shardline.materialize("pipeline.yaml", overrides, train=True)
    """
    subprocess.run([sys.executable, "-c", script], cwd=project.root, check=True, timeout=300)
    assert {(project.root / f"gpu{rank}").read_text() for rank in (0, 1)} == {"0", "1"}
    assert (project.root / "gpu-map").read_text() in ("0", "1")
