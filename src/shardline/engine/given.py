"""The ways to give a config: as a file, a dict, or a chain from `shardline.read`."""

import os
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any, Protocol, runtime_checkable

from shardline.config import find_root
from shardline.config.document import copy_of, read_document
from shardline.config.training import HOOKS
from shardline.errors import ConfigError

IN_PYTHON = "The config"
"""What a message calls a config that has no file."""

_NAMES_CODE = frozenset({"map", "filter", "fit", "generator", "model", "function", *HOOKS})


@runtime_checkable
class Chained(Protocol):
    @property
    def config(self) -> dict[str, Any]: ...

    @property
    def root(self) -> Path: ...

    @property
    def class_names(self) -> dict[str, list[str]]: ...


ConfigLike = str | os.PathLike[str] | Mapping[str, Any] | Chained


def path_of(config: ConfigLike) -> Path | None:
    return Path(config) if isinstance(config, str | os.PathLike) else None


def document_and_root(config: ConfigLike) -> tuple[dict[str, Any], Path]:
    """A copy of the config's keys, and the folder that its paths and modules start from."""
    if path := path_of(config):
        return read_document(path), find_root(path)
    if isinstance(config, Mapping):
        return copy_of(config, IN_PYTHON), Path.cwd()
    if isinstance(config, Chained):
        return copy_of(config.config, IN_PYTHON), config.root
    raise ConfigError(
        f"A config cannot be of type {type(config).__name__}. "
        "Give a YAML file's path, a dict, or what `shardline.read` returns."
    )


def with_targets(node: Any, name: Callable[[Any], str], key: str = "") -> Any:
    """A document in which each function or class that stands for a `module:name` has its name."""
    if key == "args":
        return node
    if key == "splits" and isinstance(node, dict):
        return {split: with_targets(entries, name, "entry") for split, entries in node.items()}
    if isinstance(node, dict):
        return {own: with_targets(value, name, own) for own, value in node.items()}
    if isinstance(node, list):
        return [with_targets(item, name, key) for item in node]
    if callable(node) and key == "entry":
        return {"generator": name(node)}
    return name(node) if callable(node) and key in _NAMES_CODE else node
