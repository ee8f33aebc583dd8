"""Modules that hold code captured from a script or a notebook, and what their names stand for.

`captured__3fa9…` is named by its content, and `captured__reviews` by the pipeline that was saved.
A fingerprint calls both `captured`, so it depends on the code and not on where that is kept.
"""

import re
from pathlib import Path

FOLDER = Path(".shardline", "captured")
"""Where, in a project, those lie that have not been saved."""

PREFIX = "captured__"
_NAME = re.compile(rf"^{PREFIX}\w+")


def is_captured(module: str) -> bool:
    return bool(_NAME.fullmatch(module))


def steady(name: str) -> str:
    """A target, label or dotted name, with a captured module's name reduced to `captured`."""
    return _NAME.sub("captured", name)


def unsaved_files(root: Path, target: str) -> list[Path]:
    """The files of a target's module that lie in `FOLDER`, which is not sent with a project."""
    module = root / FOLDER / f"{target.partition(':')[0]}.py"
    return [module, *value_files(module)] if module.is_file() else []


def value_suffix(name: str) -> str:
    """What takes the place of `.py` in the name of the file that holds a global's value."""
    return f".{name}.pickle"


def value_files(module: Path) -> list[Path]:
    """The pickled values that must travel with a captured module."""
    is_ours = is_captured(module.stem)
    return sorted(module.parent.glob(module.stem + value_suffix("*"))) if is_ours else []
