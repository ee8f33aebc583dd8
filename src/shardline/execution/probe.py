"""What a node has. This module is sent by value, so it imports only the standard library."""

import hashlib
import os
from importlib.util import find_spec
from pathlib import Path


def probe(root: str) -> tuple[tuple[int, int] | None, str]:
    """What tells the folder at `root` from a copy of it, and a digest of the library's code."""
    return _identity(root), _library_digest()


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
