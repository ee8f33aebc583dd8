"""Flows that are as Shardline ships them. They do nothing but build a run's steps.

So a command may open their run before it calls them, and may even build it ahead of them.
"""

from contextvars import ContextVar
from pathlib import Path

from shardline.digests import digest_file
from shardline.engine import Goal, Run

opened_run: ContextVar[Run | None] = ContextVar("opened_run", default=None)
"""The run that the flow is to take, in place of opening one."""

# Each file's digest in every release. A checkout's template would hold the user's own edits.
_SHIPPED = {
    "flows/__init__.py": ["d355550d3c75017307f54227256411c4"],
    "flows/pipeline.py": ["b10da3b74afd31f30565e977b70b53f3", "c747beffbf2498e2b18693c8d914c911"],
    "flows/preprocess.py": ["0f257a0cb61a2e82e120bb188123abb1", "494e77d0ec2e749c299ebb546d282df7"],
    "flows/train.py": ["4c81614b7c7d14b4a1eb35339f50f988", "7a0b9b7e3c363ddc4965f983305fcb7b"],
    "tasks/__init__.py": ["b2453a1b12e0a963e4f53c9e06b90e43"],
    "tasks/stages.py": ["93065c40c352d7aff6033f8252439791", "5c4ba77d8b617759f7f94112d580a771"],
}


def is_as_shipped(root: Path, flow: Goal) -> bool:
    names = ("flows/__init__.py", f"flows/{flow}.py", "tasks/__init__.py", "tasks/stages.py")
    return all(_digest(root / name) in _SHIPPED[name] for name in names)


def _digest(file: Path) -> str | None:
    return digest_file(file) if file.is_file() else None
