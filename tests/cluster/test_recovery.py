"""Stages that crash, hang or leak, on the shared Ray."""

import pytest

from shardline import StageError
from shardline.cluster.connection import Cluster
from shardline.cluster.failures import recovery
from shardline.cluster.scheduling import backlog
from tests.projects import ran

pytestmark = pytest.mark.slow

FATAL = """
    import ctypes, os
    def f(batch, rng):
        if 13 in batch["v"]:
            {}
        return {{"w": rng.random(len(batch["v"]))}}
"""
SEGFAULT = "ctypes.string_at(0)"
HOLDS_THE_GIL = "ctypes.PyDLL(None).sleep(600)"


@pytest.fixture
def project(project, ray_address):
    files = ([{"v": 10 * file + row} for row in range(8)] for file in range(2))
    return project.configure(cluster=ray_address).data(*files)


@pytest.fixture
def one_try(monkeypatch):
    """Each further try costs a new worker."""
    monkeypatch.setattr(recovery, "LOST_WORKER_RETRIES", 0)


def failure_of(project):
    with pytest.raises(StageError) as caught:
        project.materialize()
    return str(caught.value)


def test_a_segfault_names_its_rows_and_line_in_place_of_rays_log(project, tmp_path, capfd):
    tries = tmp_path / "tries"
    project.map(FATAL.format(f"print(file=open({str(tries)!r}, 'a')); {SEGFAULT}"), batch_size=2)
    first, *frames = failure_of(project).splitlines()
    assert first.startswith(
        "Stage m (train): on rows 3 to 4 of in/001.jsonl: its worker died on every try "
        "(Segmentation fault)."
    )
    assert [frame.rpartition(" ")[2] for frame in frames] == ["f", "string_at"]
    assert len(tries.read_text()) == 4
    assert ran(project.plan())["m"] == 1
    printed = "".join(capfd.readouterr())
    assert not any(noise in printed for noise in ("SIGSEGV", "Fatal Python", "A worker died"))


@pytest.mark.usefixtures("one_try")
def test_a_driver_on_no_node_learns_where_a_fit_died(project, monkeypatch):
    monkeypatch.setattr(Cluster, "own_node", lambda self: None)  # as for a Ray client
    code = """
        import os
        class F:
            def partial(self, batch):
                return os._exit(3) if 13 in batch["v"] else 0
            def merge(self, parts):
                return 0
    """
    project.write({"steps.py": code})
    project.configure(stages=[{"name": "f", "fit": "steps:F", "batch_size": 2}])
    assert "on rows 3 to 4 of in/001.jsonl: its worker died" in failure_of(project)


def test_a_timeout_ends_c_code_that_holds_the_gil(project):
    message = failure_of(project.map(FATAL.format(HOLDS_THE_GIL), batch_size=4, timeout="1s"))
    assert message.startswith("Stage m (train): on rows 1 to 4 of in/001.jsonl: ")
    assert "`timeout` of 1 s" in message
    assert message.endswith('steps.py", line 5 in f')


def test_a_timeout_counts_neither_the_queue_nor_other_batches(project):
    code = "import time\ndef f(batch):\n    time.sleep(0.2)"
    assert len(project.map(code, batch_size=1, timeout=1, cpus=2).rows()) == 16


@pytest.mark.usefixtures("one_try")
@pytest.mark.parametrize(
    ("ending", "reason"), [("os.abort()", "(Aborted)"), (HOLDS_THE_GIL, "`timeout` of 1 s")]
)
def test_a_fatal_row_is_set_aside_as_if_it_had_raised(project, monkeypatch, ending, reason):
    monkeypatch.setattr(backlog, "TASKS_PER_SLOT", 0.1)  # the shards share a task
    rows = project.map(FATAL.format(ending), max_bad_rows=1, timeout=1).rows()
    [aside] = project.open(stage="m").set_aside().to_pylist()
    assert aside["v"] == 13
    assert reason in aside["_error"]
    project.map(FATAL.format("raise ValueError"), max_bad_rows=1).configure(cluster="inline")
    assert rows == project.rows()


@pytest.mark.usefixtures("one_try")
def test_per_row_sets_aside_each_copy_of_a_row_that_exits(project):
    project.data([{"v": v} for v in (1, 13, 1, 2, 13, 3)])
    code = "import os\ndef f(row):\n    return os._exit(3) if row['v'] == 13 else row"
    project.configure(source={"splits": {"train": "in/000.jsonl"}})
    project.map(code, per_row=True, batched=False, max_bad_rows=2)
    assert [row["v"] for row in project.rows()] == [1, 1, 2, 3]


def test_a_leak_costs_no_row_while_shards_finish(project, monkeypatch):
    monkeypatch.setattr(backlog, "TASKS_PER_SLOT", 0.1)
    monkeypatch.setattr(recovery, "LOST_WORKER_RETRIES", 1)
    code = """
        import os
        class f:
            calls = 0
            def __call__(self, batch):
                self.calls += 1
                return os._exit(1) if self.calls > 1 else batch
    """
    project.data(*([{"v": v}] for v in range(4))).map(code, max_bad_rows=4)
    assert [row["v"] for row in project.rows()] == [0, 1, 2, 3]
