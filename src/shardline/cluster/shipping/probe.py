"""What runs on a node that may lack Shardline. It is sent by value, and imports none of it."""

import hashlib
import os
import pickle
from collections.abc import Collection
from importlib.util import find_spec
from pathlib import Path
from typing import Any


def probe(root: str) -> tuple[tuple[int, int] | None, str]:
    """What tells the folder at `root` from a copy of it, and a digest of the library's code."""
    return _identity(root), _library_digest()


def if_admitted(nodes: Collection[str], call: bytes, *arguments: Any) -> Any:
    """The result of a pickled call. None on any other node, which may not be able to load it."""
    import ray

    is_admitted = ray.get_runtime_context().get_node_id() in nodes
    return pickle.loads(call)(*arguments) if is_admitted else None


class Worker:
    """The same in an actor."""

    def if_admitted(self, nodes: Collection[str], call: bytes, *arguments: Any) -> Any:
        return if_admitted(nodes, call, *arguments)


def _identity(folder: str) -> tuple[int, int] | None:
    try:
        descriptor = os.open(folder, os.O_RDONLY)  # NFS asks its server on opening, not on stat
    except OSError:
        return None
    status = os.fstat(descriptor)
    os.close(descriptor)
    return status.st_ino, status.st_ctime_ns


def _library_digest() -> str:
    spec, state = find_spec("shardline"), hashlib.sha256()
    if spec and spec.origin:
        for file in sorted(Path(spec.origin).parent.rglob("*.py")):
            state.update(file.read_bytes())
    return state.hexdigest()
