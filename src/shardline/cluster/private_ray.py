"""Every call into Ray that is not its public interface. Read this file when upgrading Ray.

It is sent to nodes by value, and imports nothing of Shardline.
"""

import json
import os
import random
import socket
import time
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager, suppress
from dataclasses import dataclass, field
from functools import cache, partial
from pathlib import Path
from typing import Any

_AGENTS_END_WITH_NODE = {"RAY_enable_pipe_based_agent_to_parent_health_check": "1"}
# Runs the script after it, and ends two seconds after its input has closed.
_UNTIL_INPUT_CLOSES = (
    "import os, runpy, sys, threading, time; "
    "end = lambda: (os.read(0, 1), time.sleep(2), os._exit(0)); "
    "threading.Thread(target=end, daemon=True).start(); "
    "del sys.argv[0]; sys.path.insert(0, os.path.dirname(sys.argv[0])); "
    "runpy.run_path(sys.argv[0], run_name='__main__')"
)
_UNASSIGNED_PORTS = range(20_000, 32_000)  # above Ray's workers, below those that the system picks
_AGENT_SECONDS = 300
_COMMAND_OF = "_build_python_executable_command_memory_profileable"
_AGENT_PORTS = (
    "dashboard_agent_listen_port",
    "metrics_agent_port",
    "metrics_export_port",
    "runtime_env_agent_port",
)


@dataclass(frozen=True)
class Scaling:
    """What an autoscaler said in one `round` of its loop. It does not tell what it could add.

    `starting` counts nodes by their group. `declined` holds the ids of the placement groups for
    which it has no node to add.
    """

    can_grow: bool
    round: float = 0
    starting: Counter[str] = field(default_factory=Counter)
    declined: frozenset[str] = frozenset()
    failure: str = ""


def scaling() -> Scaling | None:
    """The autoscaler's latest report, or None before its first. Not for a Ray client."""
    from ray.autoscaler.v2.utils import is_autoscaler_v2

    return _scaling_v2() if is_autoscaler_v2(fetch_from_server=True) else _scaling_v1()


def _scaling_v2() -> Scaling:
    from ray.core.generated.autoscaler_pb2 import GetClusterStatusReply  # type: ignore[attr-defined]
    from ray.experimental.internal_kv import internal_kv_get_gcs_client

    reply = GetClusterStatusReply.FromString(internal_kv_get_gcs_client().get_cluster_status())
    state = reply.autoscaling_state
    starting = Counter(node.ray_node_type_name for node in state.pending_instances)
    for request in state.pending_instance_requests:
        starting[request.ray_node_type_name] += request.count
    groups = state.infeasible_gang_resource_requests
    return Scaling(
        can_grow=any(node.instance_id for node in reply.cluster_resource_state.node_states),
        round=state.last_seen_cluster_resource_state_version,
        starting=starting,
        declined=frozenset(group.details.partition(":")[0] for group in groups),
        failure=next((failed.reason for failed in state.failed_instance_requests), ""),
    )


def _scaling_v1() -> Scaling | None:
    """This version does not say what it declines: it sees a request, and starts nothing."""
    import ray
    from ray._private.ray_constants import DEBUG_AUTOSCALING_STATUS
    from ray.autoscaler._private.util import format_readonly_node_type
    from ray.experimental.internal_kv import _internal_kv_get

    status = json.loads(_internal_kv_get(DEBUG_AUTOSCALING_STATUS) or "{}")
    if not (report := status.get("autoscaler_report")):
        return None
    groups = {*report["active_nodes"], *(report["idle_nodes"] or ())}
    started_by_hand = {format_readonly_node_type(node["NodeID"]) for node in ray.nodes()}
    starting = Counter(report["pending_launches"]) + Counter(n[1] for n in report["pending_nodes"])
    records = report["node_availability_summary"]["node_availabilities"].values()
    failures = [r["unavailable_node_information"] for r in records if not r["is_available"]]
    declines = status["load_metrics_report"]["pg_demand"] and not starting and not failures
    return Scaling(
        can_grow=bool(groups - started_by_hand),
        round=status["time"],
        starting=starting,
        declined=frozenset(ray.util.placement_group_table() if declines else ()),
        failure=failures[0]["description"] if failures else "",
    )


def free_resources() -> dict[str, dict[str, float]]:
    """What no task holds, by the id of each live node. Not for a Ray client."""
    from ray._private.state import available_resources_per_node

    return available_resources_per_node()


def hide_unreserved_gpus() -> None:
    """On a worker. Left alone, Ray shows all of a node's GPUs to a task that reserved none."""
    from ray._private.utils import set_visible_accelerator_ids

    os.environ["RAY_ACCEL_ENV_VAR_OVERRIDE_ON_ZERO"] = "1"
    set_visible_accelerator_ids()


def session_folder() -> Path:
    """Where this node's Ray keeps its temporary files. Not for a Ray client."""
    from ray._private.worker import global_worker

    return Path(global_worker.node.get_session_dir_path())  # type: ignore[union-attr]


def workers_have_printed() -> bool:
    """On this node. Ray's own lines in their logs start with a colon."""
    for log in session_folder().glob("logs/worker-*"):
        with log.open("rb") as lines:
            if not all(line.startswith(b":") for line in lines):
                return True
    return False


@cache
def hush_dead_workers() -> None:
    """Ray prints a paragraph of ids for each dead worker, and has no option to leave that out."""
    from ray._private import worker

    show = worker.print_worker_logs

    def show_the_rest(data: Any, print_file: Any, ignore_prefix: bool = False) -> None:
        lines = [line for line in data["lines"] if not line.startswith("A worker died or was kill")]
        show(data | {"lines": lines}, print_file, ignore_prefix)

    worker.print_worker_logs = show_the_rest


def upload(archive: Path) -> str:
    """Give a zip file to the cluster, and return the URI by which a task asks for it."""
    from ray._private.runtime_env import packaging

    uri = packaging.get_uri_for_package(archive)
    if not packaging.package_exists(uri):
        packaging.upload_package_to_gcs(uri, archive.read_bytes())
    return uri


def keep_to_loopback() -> None:
    """For a Ray that was imported before its environment variable said so."""
    from ray._private import ray_constants

    ray_constants.ENABLE_RAY_CLUSTER = False


@contextmanager
def starting_head(
    around_dashboard: Callable[[], AbstractContextManager[None]] | None,
) -> Iterator[None]:
    """Inside, `ray.init` starts the dashboard's process in the given context, or not at all.

    With no dashboard, it starts no autoscaler and collects no metrics, as nothing would read them.

    It also names the ports of the node's agents. A node that has to learn them gives its agents 15
    seconds to import their code, and dies if the machine is too busy for that.
    """
    from unittest.mock import patch

    from ray import _raylet
    from ray._private import services
    from ray._private.node import Node

    native: Any = _raylet
    start, ports = Node.start_api_server, dict(zip(_AGENT_PORTS, _free_ports(), strict=False))

    def start_dashboard(node: Any, **keywords: Any) -> None:
        tell = partial(native.persist_port, node.get_session_dir_path(), node.node_id)
        if around_dashboard:
            with around_dashboard():
                start(node, **keywords)
            node._ray_params.update(**ports)
            # The node reads this one from a file, even if it is given.
            tell(native.DASHBOARD_AGENT_LISTEN_PORT_NAME, node.dashboard_agent_listen_port)
        else:
            node._ray_params.update(runtime_env_agent_port=ports["runtime_env_agent_port"])
            for service in ("DASHBOARD_AGENT_LISTEN", "METRICS_AGENT", "METRICS_EXPORT"):
                tell(getattr(native, f"{service}_PORT_NAME"), -1)  # as Ray's minimal install does

    def command_of(process: str, *others: Any) -> list[str]:
        """A node ends with its metrics agent. The stand-in ends when the node closes its input.

        The other agent would try for a minute to report a killed node to a head that died with it.
        """
        if process == "dashboard_agent":
            return ["sh", "-c", "exec cat", "-"]
        limit = ["-P", "-c", _UNTIL_INPUT_CLOSES] if process == "runtime_env_agent" else []
        return [*python_command(process, *others), *limit]

    python_command = getattr(services, _COMMAND_OF)
    with ExitStack() as changes:
        changes.enter_context(patch.object(Node, "start_api_server", start_dashboard))
        if not around_dashboard:
            os.environ.update(_AGENTS_END_WITH_NODE)
            changes.enter_context(patch.object(Node, "start_monitor", lambda _: None))
            changes.enter_context(patch.object(services, _COMMAND_OF, command_of))
        yield
    if around_dashboard:  # it takes no job before this agent listens
        _await_listener(ports["dashboard_agent_listen_port"])


def _free_ports() -> Iterator[int]:
    for port in random.SystemRandom().sample(_UNASSIGNED_PORTS, 100):
        try:
            socket.create_server(("127.0.0.1", port)).close()
        except OSError:
            continue
        yield port


def _await_listener(port: int) -> None:
    deadline = time.monotonic() + _AGENT_SECONDS
    while time.monotonic() < deadline:
        with suppress(OSError), socket.create_connection(("127.0.0.1", port), timeout=1):
            return
        time.sleep(0.1)
    raise TimeoutError(f"Ray's job agent did not start in {_AGENT_SECONDS} seconds")
