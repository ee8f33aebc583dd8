"""Following a real Ray job through a connection that breaks."""

import shlex
import uuid
from concurrent.futures import ThreadPoolExecutor
from urllib.parse import urlsplit

import pytest
from ray.job_submission import JobSubmissionClient

from shardline.errors import ClusterError
from shardline.orchestration import jobs
from tests.store.relay import Relay


@pytest.fixture
def relay(up):
    with Relay(urlsplit(up.dashboard).port) as relay:
        yield relay


@pytest.fixture
def job(up, tmp_path):
    """It counts to 6, in about three seconds. It waits for Ray's own line, which can come late."""
    client, id_ = JobSubmissionClient(up.dashboard), f"count-{uuid.uuid4().hex}"
    go = tmp_path / "go"
    waiting = f"until [ -e {shlex.quote(str(go))} ]; do sleep 0.05; done"
    counting = "for n in $(seq 6); do echo é$n; sleep 0.5; done"
    client.submit_job(entrypoint=f"{waiting}; {counting}", submission_id=id_)

    def wait_for_rays_line():
        up.wait_until(lambda: "Running entrypoint" in client.get_job_logs(id_))

    with ThreadPoolExecutor() as pool:
        pool.submit(wait_for_rays_line).add_done_callback(lambda _: go.touch())
        yield id_


@pytest.mark.parametrize("connections", [1, 4], ids=["the socket", "the dashboard too"])
def test_a_log_that_drops_is_taken_up_where_it_ended(relay, job, connections, monkeypatch):
    monkeypatch.setattr(jobs, "RETRY_SECONDS", 0.1)
    client, shown = jobs.Jobs(relay.url), []

    def show(text):
        if "é1" in text:
            relay.fail(after_bytes=0, connections=connections)
        shown.append(text)

    assert client.follow(job, show).status == "succeeded"
    assert relay.is_well
    assert "".join(shown) == client.logs(job)
    assert "".join(shown).endswith("é1\né2\né3\né4\né5\né6\n")


def test_a_dashboard_that_stays_away_leaves_the_job_running_and_says_so(relay, job, monkeypatch):
    monkeypatch.setattr(jobs, "PATIENCE_SECONDS", 0)
    client = jobs.Jobs(relay.url)
    with pytest.raises(ClusterError, match=f"may still be running.*job status {job}"):
        client.follow(job, lambda _: relay.fail(after_bytes=0, connections=1000))
    relay.fail(after_bytes=0, connections=0)
    assert client.follow(job, len).status == "succeeded"
