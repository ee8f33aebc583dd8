"""Ray's own autoscaler, adding nodes on loopback through the provider of its `AutoscalingCluster`.

That class is not used itself: it needs a file that Ray's wheel lacks, and it begins and ends with
`ray stop --force`, which would end every other Ray on the machine.
"""

import json
import os
import socket
import subprocess
import sys
import tempfile
import uuid
from contextlib import contextmanager, suppress
from pathlib import Path

import psutil

# The `ray` command, with no dashboard and no deadline for its agents.
RAY = """
from contextlib import nullcontext
from ray._private.node import Node
from ray.scripts.scripts import main
from shardline.cluster.private_ray import starting_head
Node.start_api_server = lambda *_, **__: None
with starting_head(nullcontext):  # given None, it would leave out the autoscaler too
    main()
"""
SMALL = {"object_store_memory": 80 << 20}


@contextmanager
def autoscaling_cluster(groups, version):
    """A head with no CPUs and no workers. Gives its address, and the variables of its clients."""
    from ray.autoscaler._private.fake_multi_node.node_provider import (
        FAKE_HEAD_NODE_ID,
        FAKE_HEAD_NODE_TYPE,
        FakeMultiNodeProvider,
    )

    port = _free_port()
    address = f"127.0.0.1:{port}"
    groups = groups | {FAKE_HEAD_NODE_TYPE: {"resources": {"CPU": 0}, "max_workers": 0}}
    config = {
        "cluster_name": "test",
        "max_workers": sum(group["max_workers"] for group in groups.values()),
        "provider": {
            "type": "external",
            "module": f"{FakeMultiNodeProvider.__module__}.FakeMultiNodeProvider",
            "gcs_address": address,
            "launch_multiple": version == 2,
            "use_node_id_as_ip": True,
            "disable_node_updaters": True,
            "disable_launch_config_check": True,
        },
        "available_node_types": {
            name: group | {"node_config": {}, "resources": group["resources"] | SMALL}
            for name, group in groups.items()
        },
        "head_node_type": FAKE_HEAD_NODE_TYPE,
        "upscaling_speed": 1.0,
        "idle_timeout_minutes": 10,
        "auth": {},
        "file_mounts": {},
        "cluster_synced_files": [],
        **{f"{kind}_commands": [] for kind in ("initialization", "setup", "worker_setup")},
        **{f"{kind}_commands": [] for kind in ("head_setup", "head_start_ray", "worker_start_ray")},
    }
    # A short path, since those of Ray's sockets begin with it.
    with tempfile.TemporaryDirectory(prefix="ray", ignore_cleanup_errors=True) as folder:
        client = {
            "RAY_AUTH_MODE": "token",
            "RAY_AUTH_TOKEN": uuid.uuid4().hex,
            "RAY_TMPDIR": folder,
        }
        own = {
            "AUTOSCALER_UPDATE_INTERVAL_S": "1",
            "AUTOSCALER_HEARTBEAT_TIMEOUT_S": "300",
            "CUDA_VISIBLE_DEVICES": "0",
            "RAY_FAKE_CLUSTER": "1",
            "RAY_NODE_TYPE_NAME": FAKE_HEAD_NODE_TYPE,
            "RAY_enable_autoscaler_v2": str(version - 1),
            "RAY_OVERRIDE_NODE_ID_FOR_TESTING": FAKE_HEAD_NODE_ID,
            **({"RAY_CLOUD_INSTANCE_ID": FAKE_HEAD_NODE_ID} if version == 2 else {}),
        }
        Path(folder, "config.json").write_text(json.dumps(config))
        command = [sys.executable, "-c", RAY, "start", "--head", "--block"]
        command += [f"--port={port}", "--num-cpus=0", "--num-gpus=0", "--include-dashboard=false"]
        command += ["--min-worker-port=0", "--max-worker-port=0"]
        command += [f"--ray-client-server-port={_free_port()}", f"--object-store-memory={80 << 20}"]
        command += [f"--autoscaling-config={folder}/config.json"]
        environment = os.environ | client | own | {"PYTHONUNBUFFERED": "1"}
        with subprocess.Popen(command, env=environment, stdout=subprocess.PIPE, text=True) as head:
            try:
                assert any("--block" in line for line in head.stdout)
                yield address, client
            finally:
                for member in [*psutil.Process(head.pid).children(recursive=True), head]:
                    with suppress(psutil.NoSuchProcess):
                        member.kill()


def _free_port():
    with socket.create_server(("127.0.0.1", 0)) as free:
        return free.getsockname()[1]
