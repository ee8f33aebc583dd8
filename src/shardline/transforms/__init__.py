"""Map and fit stages that ship with Shardline. Of the rest, they import only `shardline.warning`.

They are fingerprinted and imported as a project's code is: by what a stage reaches.
"""

from importlib import import_module
from types import ModuleType

_MODULES = ("arrays", "audio", "images", "numeric", "quality", "sequences", "tabular", "text")


def __getattr__(name: str) -> ModuleType:
    """Import a module on first use, since each run imports this package anew under a script."""
    if name not in _MODULES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return import_module(f"{__name__}.{name}")
