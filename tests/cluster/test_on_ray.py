import os
import subprocess
import sys
from types import SimpleNamespace

import pytest

from shardline import ConfigError, StageError
from shardline.cluster import fanout
from shardline.cluster.job import Unit
from shardline.cluster.scheduling import backlog
from shardline.cluster.scheduling.backlog import Backlog, group
from shardline.cluster.scheduling.supply import Need
from shardline.errors import ClusterError
from tests.projects import ran


@pytest.fixture
def project(project, ray_address):
    return project.configure(cluster=ray_address).data(*([{"v": i}] * 3 for i in range(6)))


def test_ray_gives_the_same_shards_as_inline_also_for_a_large_job(project, monkeypatch):
    monkeypatch.setattr(fanout, "INLINE_BYTES", 0)
    project.map("def f(b, rng): return {'w': rng.random(len(b['v']))}").materialize()
    digest = project.open().digest
    project.configure(cluster="inline", store="other").materialize()
    assert project.open().digest == digest


def test_a_class_is_built_once_per_worker(project):
    project.map("""
        import os, uuid
        class f:
            def __init__(self):
                self.who = f"{os.getpid()} {uuid.uuid4()}"
            def __call__(self, batch):
                return {"who": [self.who] * len(batch["v"])}
    """)
    instances = {row["who"] for row in project.rows()}
    workers = {int(who.split()[0]) for who in instances}
    assert len(instances) == len(workers) < 6
    assert os.getpid() not in workers


def test_a_warm_worker_runs_the_edited_code(project):
    project.map("def f(b): return {'v': [1] * len(b['v'])}").materialize()
    project.edit("steps.py", "[1]", "[2]")
    assert {row["v"] for row in project.rows()} == {2}


def test_a_failure_names_the_place_and_keeps_finished_shards(project):
    project.map("def f(b):\n    return {'w': [1 / (v - 5) for v in b['v']]}", cpus=2)
    with pytest.raises(StageError) as caught:
        project.materialize()
    message = str(caught.value)
    assert message.startswith("Stage m (train): on rows 1 to 3 of in/005.jsonl:")
    assert 'steps.py", line 2, in f' in message
    assert message.endswith("ZeroDivisionError: division by zero")
    assert "site-packages" not in message
    assert "src/shardline/" not in message
    assert ran(project.plan())["m"] < 6


def test_a_dead_worker_costs_only_a_retry(project, tmp_path):
    project.map(
        """
        import os
        def f(batch, marker):
            if batch["v"][0] == 3 and not os.path.exists(marker):
                os.mkdir(marker)
                os._exit(1)
            return batch
        """,
        args={"marker": str(tmp_path / "died")},
    )
    assert len(project.rows()) == 18
    assert (tmp_path / "died").exists()


def test_a_worker_with_another_environment_refuses(project, monkeypatch):
    monkeypatch.setenv("SCALE", "2")  # the cluster was started without it
    project.map("import os\nSCALE = os.environ.get('SCALE')\ndef f(b): return {'v': [SCALE] * 3}")
    with pytest.raises(StageError, match=r"other code than the driver: .*SCALE"):
        project.materialize()


def test_a_task_that_no_node_can_hold_is_an_error(project):
    with pytest.raises(ClusterError, match=r"needs 1 × \(64 CPU\), and the cluster has 2 CPU"):
        project.map("def f(b): return b", cpus=64).materialize()


def test_a_misspelt_argument_is_found_before_any_work(project):
    with pytest.raises(ConfigError, match=r"unexpected keyword argument 'sise'.*\(b, size\)"):
        project.map("def f(b, size): return b", args={"sise": 1}).materialize()
    assert not project.store.exists()


def test_small_units_share_tasks_but_leave_no_slot_idle():
    def sizes(count, size):
        return [len(some) for some in group([Unit("", None, size)] * count, shares=8)]

    assert sizes(4, 10) == [1] * 4
    small = sizes(640, 10)
    assert (small[:10], small[-8:], sum(small)) == ([32] * 10, [1] * 8, 640)
    assert small == sorted(small, reverse=True)
    assert sizes(640, 64 << 20) == [1] * 640


def test_units_are_grouped_anew_when_nodes_join(monkeypatch):
    monkeypatch.setattr(backlog, "RECOUNT_SECONDS", 0)
    supply = SimpleNamespace(can_grow=lambda: True, slots=lambda need: 1)
    units = [Unit(str(i), None, 10) for i in range(200)]
    waiting = Backlog(units, supply, Need("a task", cpus=1))
    taken = [waiting.take() for _ in range(4)]
    assert [len(some) for some in taken] == [1, 2, 3, 4]

    supply.slots = lambda need: 16
    waiting.follow_cluster()
    while waiting:
        taken.append(waiting.take())
    assert max(len(some) for some in taken[4:]) == 2
    assert [unit for some in taken for unit in some] == units


TWO_THREADS = """
import os, shardline, threading, time
first = threading.Thread(target=shardline.materialize, args=["pipeline.yaml"])
first.start()
while not os.path.exists("../first"):
    time.sleep(0.05)
threading.Thread(target=lambda: (first.join(), os.mkdir("../ended"))).start()
second = {"stages.m.args": {"name": "second", "after": "ended"}}
print(shardline.materialize("pipeline.yaml", second).stages[-1].rows)
"""


def test_the_first_of_two_threads_to_finish_leaves_the_cluster_to_the_other(project):
    code = """
        import os, time
        def f(batch, name="first", after="second"):
            os.makedirs(f"../{name}", exist_ok=True)
            while not os.path.exists(f"../{after}"):
                time.sleep(0.05)
    """
    project.map(code).configure(source={"splits": {"train": "in/000.jsonl"}})
    command = [sys.executable, "-c", TWO_THREADS]
    assert subprocess.check_output(command, cwd=project.root, timeout=200).split()[-1] == b"3"
