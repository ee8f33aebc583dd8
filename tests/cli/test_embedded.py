"""With nothing set up, a run brings its own Prefect and Ray, and takes them away again."""

import os
import signal

import psutil
import pytest

from tests.processes import addresses_of, family_of, is_running
from tests.waiting import wait_until

pytestmark = pytest.mark.skipif(not psutil.LINUX, reason="reads the sockets of other processes")


@pytest.mark.xdist_group("own-servers")
@pytest.mark.parametrize("ending", [signal.SIGINT, signal.SIGKILL], ids=lambda s: s.name)
def test_it_keeps_to_loopback_and_leaves_no_process(project, tmp_path, ending):
    started = tmp_path / "started"
    code = f"import os, time\ndef f(b):\n    os.mkdir({str(started)!r})\n    time.sleep(600)"
    project.init().data([{"v": 1}]).map(code).configure(cluster="local")
    with project.start("run", project.config, start_new_session=True) as run:
        try:
            wait_until(started.exists, alive=run)
            family = family_of(run)
            commands = " ".join(" ".join(child.cmdline()) for child in family)
            addresses = addresses_of(family)
        finally:
            # A terminal sends Ctrl-C to the whole group, and `kill -9` hits the one process.
            (os.killpg if ending == signal.SIGINT else os.kill)(run.pid, ending)
        try:
            _, errors = run.communicate(timeout=120)
        finally:
            run.kill()

    assert "raylet" in commands
    assert "dashboard.py" not in commands  # the process that would ask for cloud metadata
    assert addresses <= {"127.0.0.1", "::ffff:127.0.0.1", "::1"}
    wait_until(lambda: not any(map(is_running, family)))
    if ending == signal.SIGINT:
        assert run.returncode == 1
        assert errors.endswith("Stopped. Finished shards are kept.\n")
        assert "Traceback" not in errors
