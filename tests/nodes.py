"""A real Ray cluster whose nodes are processes of their own, all on loopback.

A node can be blind to some folders, as one on another machine is. Run as a script, this is a node.
"""

import json
import os
import shlex
import subprocess
import sys
import tempfile
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

import psutil
import pytest

_OWN_MOUNTS = ["unshare", "--map-root-user", "--mount"]
_QUICK_TO_NOTICE = {
    "health_check_initial_delay_ms": 0,
    "health_check_period_ms": 1000,
    "health_check_failure_threshold": 5,
}


class RayCluster:
    """Each node has one CPU, a cache of its own, and its name in the variable RANK."""

    def __init__(self, folder, environment, stack, blind_to):
        self._folder, self._environment, self._stack = folder, environment, stack
        self.kill_head, found = self._start("head", [], blind_to)
        self.address, self.dashboard = found["address"], found["dashboard"]

    @contextmanager
    def node(self, name, blind_to=()):
        """A further node, as a function that kills it."""
        kill, _ = self._start(name, [self.address], blind_to)
        try:
            yield kill
        finally:
            kill()

    def _start(self, name, arguments, blind_to):
        command = [sys.executable, "-P", __file__, *arguments]
        if blind_to:
            if subprocess.call(["sh", "-c", shlex.join([*_OWN_MOUNTS, "true"])]):
                pytest.skip("needs a mount namespace")
            mounts = [shlex.join(["mount", "-t", "tmpfs", "none", str(f)]) for f in blind_to]
            script = " && ".join([*mounts, f"exec {shlex.join(command)}"])
            command = [*_OWN_MOUNTS, "sh", "-c", script]
        environment = {
            "RANK": name,
            "PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}",
            "RAY_AUTH_MODE": "token",
            "RAY_TMPDIR": self._folder,
            "XDG_CACHE_HOME": f"{self._folder}/{name}",
        }
        process = subprocess.Popen(
            command,
            cwd=self._folder,
            env=os.environ | self._environment | environment,
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
        )

        def kill():
            if process.poll() is None:
                node = psutil.Process(process.pid)
                for member in [node, *node.children(recursive=True)]:
                    with suppress(psutil.NoSuchProcess):
                        member.kill()
                process.wait()

        self._stack.enter_context(process)
        self._stack.callback(kill)
        return kill, json.loads(process.stdout.readline())


@contextmanager
def ray_cluster(environment, blind_to=()):
    """With CLIENT_PORT in its `environment`, the head serves `ray://` there."""
    # A short path, since those of Ray's sockets begin with it.
    folder = tempfile.TemporaryDirectory(prefix="ray", ignore_cleanup_errors=True)
    with folder, ExitStack() as stack:
        yield RayCluster(folder.name, environment, stack, blind_to)


def _be_a_node(address=None):
    from ray._private import services
    from ray._private.node import Node
    from ray._private.parameter import RayParams
    from ray.cluster_utils import Cluster

    answer = os.fdopen(os.dup(1), "w")
    os.dup2(2, 1)
    size = {"num_cpus": 1, "num_gpus": 0, "object_store_memory": 80 << 20}
    size["dashboard_agent_listen_port"] = 0  # by default every Ray on a machine wants the same
    if address:
        ports = {"node_manager_port": 0, "min_worker_port": 0, "max_worker_port": 0}
        own = {"runtime_env_dir_name": f"packages-{os.getpid()}", "include_log_monitor": False}
        node = Node(RayParams(gcs_address=address, **size, **ports, **own))
        services.wait_for_node(address, node.plasma_store_socket_name, 120)
    else:
        if port := os.environ.get("CLIENT_PORT"):
            size["ray_client_server_port"] = int(port)
        node = Cluster().add_node(dashboard_port=0, _system_config=_QUICK_TO_NOTICE, **size)
    found = {"address": node.gcs_address, "dashboard": f"http://{node.webui_url}"}
    print(json.dumps(found), file=answer, flush=True)
    sys.stdin.read()


if __name__ == "__main__":
    _be_a_node(*sys.argv[1:])
