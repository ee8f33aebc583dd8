"""`timeout` with `cluster: inline`."""

import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from shardline import ConfigError, StageError
from shardline.cluster.connection import Cluster
from shardline.cluster.fanout import Executor
from shardline.cluster.job import Site, Unit
from shardline.config import Resources
from shardline.errors import StoppedError
from shardline.usercode.code import blame
from tests.projects import ran

STUCK = """
    import os, re, time
    def f(batch):
        while 2 in batch["v"]:
            try:
                {}
            except Exception:
                pass
"""


@pytest.fixture
def project(project):
    return project.data([{"v": v} for v in range(4)])


@pytest.mark.slow
@pytest.mark.parametrize("hang", ["time.sleep(600)", "re.match('(a+)+$', 'a' * 99 + 'b')"])
def test_an_overdue_call_is_ended_and_named(project, hang):
    with pytest.raises(StageError) as caught:
        project.map(STUCK.format(hang), batch_size=2, timeout="200ms").materialize()
    message = str(caught.value)
    assert message.startswith("Stage m (train): on rows 3 to 4 of in/000.jsonl:")
    assert 'steps.py", line 6, in f' in message
    assert message.endswith("`timeout` of 0.2 s")


@pytest.mark.slow
def test_a_row_that_loops_is_set_aside_on_any_thread(project):
    project.map(STUCK.format("time.sleep(0.01)"), batch_size=1, timeout=0.5, max_bad_rows=1)
    with ThreadPoolExecutor() as threads:
        assert [row["v"] for row in threads.submit(project.rows).result()] == [0, 1, 3]


@pytest.mark.slow
def test_a_blocked_thread_is_left_behind_and_commits_nothing(project, monkeypatch):
    monkeypatch.setattr(threading, "gate", gate := threading.Lock(), raising=False)
    code = "import threading\ndef f(batch):\n    threading.gate.acquire()"
    project.map(code, timeout=0.1, max_bad_rows=4)
    before = set(threading.enumerate())
    with gate, ThreadPoolExecutor() as threads:
        error = threads.submit(project.materialize).exception()
    for thread in set(threading.enumerate()) - before:
        thread.join(10)
    assert "on rows 1 to 4 of in/000.jsonl: the call did not return" in str(error)
    assert ran(project.plan()) == {"m": 1}


def test_a_timeout_reruns_nothing(project):
    project.map("def f(batch): return batch").materialize()
    for timeout in (30, 0.5, "90s", "1.5h", "PT5M"):
        assert project.plan({"stages.m.timeout": timeout}).is_cached


@pytest.mark.parametrize("timeout", [0, -1, True, "soon", "400d", 1e300])
def test_a_timeout_that_makes_no_sense_is_refused(project, timeout):
    with pytest.raises(ConfigError, match=r"timeout.*give"):
        project.map("def f(batch): return batch", timeout=timeout).plan()


def test_a_stopped_job_makes_no_further_call():
    executor = Executor(Cluster("inline", Path()), Site("", Path(), ""))
    calls = []

    def job(input, site):
        for batch in range(3):
            with blame("on a batch"):
                calls.append(batch)
                executor.stop.set()

    with pytest.raises(StoppedError):
        list(executor.run(job, [Unit("", None, 0)], Resources(), commit=False, say=print))
    assert calls == [0]
