"""The connection to Ray: made at most once per process, and only when there is work."""

import logging
import sys
import tempfile
import threading
from collections import Counter
from collections.abc import Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from shardline.cluster.local_ray import import_ray, start_local, stop_local
from shardline.cluster.services import find_services
from shardline.cluster.shipping.package import write_package
from shardline.errors import ClusterError, ShardlineError, StageError

LOCAL, INLINE = "local", "inline"
CLIENT = "ray://"
CLIENT_TRIES = 4
POLL_SECONDS = 0.25
DIED = "its worker died on every try. If it ran out of memory, lower `batch_size` or set `memory`."


class NodeLostError(ClusterError):
    """A task ended with its node, and Ray will not try it again."""


class WorkerDiedError(StageError):
    """A task ended with its worker's process."""


class OutOfMemoryError(WorkerDiedError):
    """Ray ended a task's worker, as its node was running out of memory."""


class Cluster:
    """A Ray at an address, or a local one: that of `shardline up`, or else one for this run.

    A Ray that the caller has connected to is used as it is.
    """

    def __init__(self, address: str, root: Path) -> None:
        self.address = address
        self.services = find_services(root) if address == LOCAL else None
        # Ray's processes end with the thread that started them, so this one outlives the run.
        self._thread = ThreadPoolExecutor(1, "ray")
        self._lock = threading.Lock()
        self._started: Future[bool] | None = None

    def start(self) -> Future[bool]:
        """Begin to connect, and return at once."""
        with self._lock:
            self._started = self._started or self._thread.submit(self._connect)
            return self._started

    def ray(self) -> Any:
        """The `ray` module, connected."""
        self.start().result()
        return sys.modules["ray"]

    def close(self) -> None:
        if self._started and not self._started.exception() and self._started.result():
            is_own = self.address == LOCAL and not self.services
            self._thread.submit(stop_local if is_own else sys.modules["ray"].shutdown).result()
        self._thread.shutdown()

    def working_nodes(self) -> frozenset[str]:
        """The ids of the live nodes that can run a task. A head often has no CPUs to give."""
        nodes = self.ray().nodes()
        return frozenset(n["NodeID"] for n in nodes if n["Alive"] and n["Resources"].get("CPU"))

    def own_node(self) -> str | None:
        """The id of the node that this process is on. A Ray client is on none."""
        ray = self.ray()
        is_client = ray.util.client.ray.is_connected()
        return None if is_client else ray.get_runtime_context().get_node_id()

    def is_local(self) -> bool:
        """Whether Shardline started this Ray, for this run or in `shardline up`."""
        return self.address == LOCAL and self.start().result()

    def is_cut_off(self) -> bool:
        """Whether this is a Ray client that was connected, and is no longer."""
        was_connected = self._started and not self._started.exception()
        is_client = was_connected and self.address.startswith(CLIENT)
        return bool(is_client) and not self.ray().util.client.ray.is_connected()

    def _connect(self) -> bool:
        """Connect, and say whether the connection is ours to end."""
        if "ray" in sys.modules and sys.modules["ray"].is_initialized():
            return False
        ray = import_ray(loopback=self.address == LOCAL)
        address = self.services.ray_address if self.services else self.address
        try:
            if address == LOCAL:
                start_local()
            elif address.startswith(CLIENT):
                _connect_as_client(ray, address)
            else:
                ray.init(address, logging_level=logging.ERROR)
        except Exception as error:
            ray.shutdown()
            raise ClusterError(f"Cannot use the Ray cluster {self.address!r}: {error}") from None
        return True


def _connect_as_client(ray: Any, address: str) -> None:
    """Ray's server unpickles all that a client sends and gets, so it needs the library too.

    The head forks that server for each client, and now and then gRPC aborts in the fork.
    """
    with tempfile.TemporaryDirectory() as folder:
        write_package(library := Path(folder, "library.zip"), {}, {})
        for tries_left in reversed(range(CLIENT_TRIES)):
            try:
                runtime_env = {"working_dir": str(library)}
                ray.init(address, logging_level=logging.ERROR, runtime_env=runtime_env)
                return
            except ConnectionAbortedError:
                if not tries_left:
                    raise
                ray.shutdown()


_open: dict[str, Cluster] = {}
_users: Counter[str] = Counter()
_opening = threading.Lock()


@contextmanager
def open_cluster(address: str, root: Path) -> Iterator[Cluster]:
    """The cluster at `address`. Blocks that overlap share it, and the last to end closes it."""
    with _opening:
        if not _users[address]:
            _open[address] = Cluster(address, root)
        _users[address] += 1
    try:
        yield _open[address]
    except Exception as error:  # a client that is cut off raises errors of several types
        if isinstance(error, ShardlineError) or not _open[address].is_cut_off():
            raise
        raise ClusterError(
            f"The connection to the Ray cluster {address!r} was lost. Finished shards are kept. "
            "Run again, or use `shardline submit`, which needs no steady connection."
        ) from None
    finally:
        with _opening:
            _users[address] -= 1
            if not _users[address]:
                _open.pop(address).close()


def result_of(ray: Any, reference: Any) -> Any:
    """A task's result, or its error without Ray's wrapping."""
    errors = ray.exceptions
    try:
        return ray.get(reference)
    except errors.RayTaskError as error:
        if isinstance(error.cause, ShardlineError):
            raise error.cause from None
        if isinstance(error.cause, ModuleNotFoundError):
            raise ClusterError(
                f"a node lacks a library: {error.cause}. Install Shardline's dependencies on all."
            ) from None
        raise
    except errors.WorkerCrashedError:
        raise WorkerDiedError(DIED) from None
    except errors.OutOfMemoryError:
        raise OutOfMemoryError(
            "its worker ran out of memory on every try. Lower `batch_size` or set `memory`."
        ) from None
    except (
        errors.NodeDiedError,
        errors.LocalRayletDiedError,
        errors.ObjectLostError,
        errors.TaskUnschedulableError,
    ) as error:
        raise NodeLostError(
            f"its node was lost on every try ({type(error).__name__}). Finished shards are kept. "
            "Run again once the cluster is steady, or raise the stage's `retries`."
        ) from None
    except errors.RuntimeEnvSetupError as error:
        last_words = str(error).strip().rpartition("\n")[2]
        raise ClusterError(f"a node could not unpack the project: {last_words}") from None
