"""Flows that are as Shardline ships them. They do nothing but build a run's steps.

So a command may open their run before it calls them, and may even build it ahead of them.
"""

import hashlib
import os
from contextvars import ContextVar
from pathlib import Path

from shardline.engine import Goal, Run

opened_run: ContextVar[Run | None] = ContextVar("opened_run", default=None)
"""The run that the flow is to take, in place of opening one."""

# Each file's digest in every release. A checkout's template would hold the user's own edits.
_SHIPPED = {
    "flows/__init__.py": ["d355550d3c750173"],
    "flows/pipeline.py": ["b10da3b74afd31f3", "c747beffbf2498e2"],
    "flows/preprocess.py": ["0f257a0cb61a2e82", "494e77d0ec2e749c"],
    "flows/train.py": ["4c81614b7c7d14b4", "7a0b9b7e3c363ddc"],
    "tasks/__init__.py": ["b2453a1b12e0a963"],
    "tasks/stages.py": ["93065c40c352d7af", "5c4ba77d8b617759"],
}


def is_as_shipped(root: Path, flow: Goal) -> bool:
    if any(name.startswith(("PREFECT_TASK", "PREFECT_FLOW")) for name in os.environ):
        return False  # they may give it retries
    names = ("flows/__init__.py", f"flows/{flow}.py", "tasks/__init__.py", "tasks/stages.py")
    return all(_digest(root / name) in _SHIPPED[name] for name in names)


def _digest(file: Path) -> str | None:
    return hashlib.sha256(file.read_bytes()).hexdigest()[:16] if file.is_file() else None
