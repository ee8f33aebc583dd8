import os
import subprocess
import sys

import pytest

# The node's agents stand still until the test lets them go, which is longer than any deadline.
STALLED_AGENTS = """
    import os, sys, time
    if any(word.endswith(("dashboard/agent.py", "agent/main.py")) for word in sys.orig_argv[:6]):
        os.makedirs(f"stalled/{os.getpid()}")
        while not os.path.exists("started"):
            time.sleep(0.1)
"""

DRIVER = """
import os, ray
from shardline.cluster.local_ray import start_local
start_local(num_cpus=1)
os.mkdir("started")
task = ray.remote(runtime_env={"env_vars": {"A": "served"}})(lambda: os.getenv("A"))
print(ray.get(task.remote()))
"""


@pytest.mark.server
def test_ray_starts_however_long_its_agents_take_to_import(tmp_path, write):
    write(tmp_path, {"sitecustomize.py": STALLED_AGENTS})
    path = os.pathsep.join([str(tmp_path), *sys.path])
    command = [sys.executable, "-c", DRIVER]
    env = os.environ | {"PYTHONPATH": path}
    assert b"served" in subprocess.check_output(command, cwd=tmp_path, env=env, timeout=300)
    assert len(list(tmp_path.glob("stalled/*"))) == 1
