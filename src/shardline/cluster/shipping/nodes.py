"""No node works for a run before it has the library, the project, the store and declared files.

The driver's own node has them. Each other node is looked at once, whenever it joins.
"""

import tempfile
import threading
from collections.abc import Callable, Collection, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from shardline.cluster import private_ray
from shardline.cluster.connection import POLL_SECONDS, Cluster, NodeLostError, result_of
from shardline.cluster.job import Site, this_node
from shardline.cluster.shipping import probe
from shardline.cluster.shipping.declared import find_here, stow
from shardline.cluster.shipping.package import project_files, write_package
from shardline.errors import ClusterError, StoreError
from shardline.sources import DeclaredFile, Piece


@dataclass(frozen=True)
class Posting:
    """What a task or an actor is sent with, and the `nodes` that this is enough for.

    `package` is the URI of what Ray is to unpack.
    """

    site: Site
    package: str | None = None
    nodes: frozenset[str] = frozenset()

    @property
    def options(self) -> dict[str, Any]:
        return {"runtime_env": {"working_dir": self.package}} if self.package else {}


class Nodes:
    """The nodes that one run has admitted. Safe to use from several threads."""

    def __init__(
        self,
        cluster: Cluster,
        site: Site,
        declared: Collection[DeclaredFile],
        captured: Collection[Path],
        check_running: Callable[[], None],
    ) -> None:
        self._cluster = cluster
        cluster.ray().cloudpickle.register_pickle_by_value(probe)
        self._posting = Posting(replace(site, driver_node=cluster.own_node()))
        self._unstowed = set(declared)
        self._captured = captured
        self._check_running = check_running
        self._lock = threading.Lock()

    def admit(self) -> Posting:
        """Prepare each node that is new, and give the posting that holds for all of them."""
        with self._lock:
            if new := self._cluster.working_nodes() - self._posting.nodes:
                if others := sorted(new - {self._posting.site.driver_node}):
                    self._send_what_lacks(others)
                    self._stow_what_lacks(others)
                self._posting = replace(self._posting, nodes=self._posting.nodes | new)
            return self._posting

    def ask_all(self, function: Any, *arguments: Any) -> list[Any]:
        """What a function of the library gives on each live node but the driver's own."""
        posting = self.admit()
        others = (posting.nodes & self._cluster.working_nodes()) - {posting.site.driver_node}
        return self._ask(sorted(others), posting.options, function, *arguments)

    def _send_what_lacks(self, nodes: list[str]) -> None:
        """One node without the project, or with other code for the library, decides for all."""
        site = self._posting.site
        if site.is_copied:
            return
        folder, library = probe.probe(str(site.root))
        found = self._ask(nodes, {}, probe.probe, str(site.root))
        if any(theirs != folder for theirs, _ in found):
            captured = {file.relative_to(site.root).as_posix(): file for file in self._captured}
            package = _upload(project_files(site.root) | captured)
            self._posting = Posting(replace(site, is_copied=True), package, self._posting.nodes)
        elif any(theirs != library for _, theirs in found) and not self._posting.package:
            self._posting = replace(self._posting, package=_upload({}))

    def _stow_what_lacks(self, nodes: list[str]) -> None:
        site = self._posting.site
        found = self._ask(nodes, self._posting.options, _lacking, site, self._unstowed)
        for file in set().union(*found):
            stow(site.store, site.root, file)
            self._unstowed.remove(file)

    def _ask(
        self, nodes: list[str], options: dict[str, Any], function: Any, *arguments: Any
    ) -> list[Any]:
        """What the function gives on each node that lives to answer."""
        ray = self._cluster.ray()
        on = ray.util.scheduling_strategies.NodeAffinitySchedulingStrategy
        task = ray.remote(num_cpus=0, **options)(function)
        waiting = [
            task.options(scheduling_strategy=on(node, soft=False)).remote(*arguments)
            for node in nodes
        ]
        answers = []
        while waiting:
            self._check_running()
            done, waiting = ray.wait(waiting, timeout=POLL_SECONDS)
            for reference in done:
                with suppress(NodeLostError):
                    answers.append(result_of(ray, reference))
        return answers


def require_sources(site: Site, inputs: Sequence[object]) -> None:
    """On a worker: refuse to begin if it does not see a source file that the driver found."""
    files = (file for piece in inputs if isinstance(piece, Piece) for file in piece.files)
    for file in files:
        if "://" not in file.path and not (site.root / file.path).exists():
            raise ClusterError(
                f"{this_node()} does not see the source file {file.path}. If it was removed "
                "during the run, run again. Otherwise put the source in a bucket, or on a disk "
                "that all nodes mount at one path, or in the project and out of .gitignore."
            )


def store_not_shared(uri: str) -> ClusterError:
    return ClusterError(
        f"{this_node()} does not see the store {uri}. Set `store` to a bucket that all "
        "nodes reach, or to a folder that they all mount at one path."
    )


def _lacking(driver: Site, declared: Collection[DeclaredFile]) -> list[DeclaredFile]:
    """The declared files that this node lacks. The run's lease shows that the store is the same."""
    site = driver.enter()
    try:
        if site.lease and site.store.files.sizes([site.lease]) == [None]:
            raise store_not_shared(site.store_uri)
    except StoreError as error:
        raise ClusterError(f"{this_node()} cannot use the store. {error}") from None
    return [file for file in declared if not find_here(file, driver.root, site.root)]


def _upload(project: dict[str, Path]) -> str:
    with tempfile.TemporaryDirectory() as folder:
        write_package(archive := Path(folder, "package.zip"), project, {})
        return private_ray.upload(archive)
