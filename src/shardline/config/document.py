"""A config as plain data: read from YAML, then changed by overrides."""

from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any

import numpy as np
from ruamel.yaml import YAML
from ruamel.yaml.error import YAMLError

from shardline.errors import ConfigError
from shardline.secrets import holds_secret, is_secret_name

MAX_BYTES = 1 << 20
MAX_VALUES = 100_000
MAX_DEPTH = 32
_BAD_YAML = (YAMLError, RecursionError, TypeError, ValueError)
_ADVICE = {
    "undefined alias": " Put a value that starts with * in quotes.",
    r"'\t'": " Indent with spaces.",
    "<block ": " Check its indentation.",
}


def read_document(path: Path) -> dict[str, Any]:
    """The YAML 1.2 mapping in `path`, with its aliases written out."""
    try:
        if path.stat().st_size > MAX_BYTES:
            raise ConfigError(f"{path} is over 1 MiB. Move large values to a declared file.")
        with path.open("rb") as file:
            document = YAML(typ="safe", pure=True).load(file)
    except OSError as error:
        raise ConfigError(f"Cannot read the config {path}: {error.strerror}.") from None
    except _BAD_YAML as error:
        mark, problem = getattr(error, "problem_mark", None), getattr(error, "problem", error)
        line = f", line {mark.line + 1}" if mark else ""
        advice = "".join(text for sign, text in _ADVICE.items() if sign in str(problem))
        raise ConfigError(f"{path}{line} is not valid YAML: {problem}.{advice}") from None
    if not isinstance(document, dict):
        raise ConfigError(f"{path} must be a YAML mapping with at least `name` and `source`.")
    return copy_of(document, str(path))


def parse_overrides(assignments: Iterable[str]) -> dict[str, Any]:
    """Overrides from `a.b=value` texts. A value that is not valid YAML is taken as text."""
    overrides = {}
    for assignment in assignments:
        key, equals, text = assignment.partition("=")
        if not (key and equals):
            raise ConfigError(f"--set takes key=value, as in train.epochs=3. Got {assignment!r}.")
        try:
            value = copy_of(YAML(typ="safe", pure=True).load(text), key)
        except ConfigError:
            raise
        except _BAD_YAML:
            value = text
        if holds_secret(text) or any(map(is_secret_name, [key, *_keys_in(value)])):
            raise ConfigError(
                f"--set {key} looks like a secret, and Prefect stores a flow's parameters. "
                "Read it from an environment variable."
            )
        overrides[key] = value
    return overrides


def apply_overrides(document: dict[str, Any], overrides: Mapping[str, Any]) -> None:
    """Set each dotted key. Within a list, a part of the key is an item's `name`."""
    if not isinstance(overrides, Mapping):
        raise ConfigError('Give overrides as a dict, as in {"train.epochs": 3}.')
    for key, value in overrides.items():
        *parents, last = key.split(".")
        node: Any = document
        for part in parents:
            node = _child(node, part, key)
        if not isinstance(node, dict):
            raise ConfigError(f"Cannot set {key}: {'.'.join(parents)} has no keys.")
        node[last] = copy_of(value, key)


def _keys_in(value: Any) -> Iterator[str]:
    if isinstance(value, dict):
        yield from map(str, value)
        value = list(value.values())
    for item in value if isinstance(value, list) else ():
        yield from _keys_in(item)


def _child(node: Any, part: str, key: str) -> Any:
    if isinstance(node, dict):
        if node.get(part) is None:
            node[part] = {}
        return node[part]
    items = node if isinstance(node, list) else []
    named = {str(item.get("name")): item for item in items if isinstance(item, dict)}
    if part not in named:
        there = ", ".join(named) or "none"
        raise ConfigError(f"Cannot set {key}: nothing there is named {part!r} (names: {there}).")
    return named[part]


def copy_of(root: Any, where: str) -> Any:
    """A deep copy in which no part is shared, so that an override changes only one place."""
    count = 0

    def copy(value: Any, depth: int) -> Any:
        nonlocal count
        count += 1
        if count > MAX_VALUES or depth > MAX_DEPTH:
            raise ConfigError(
                f"{where} holds over {MAX_VALUES:,} values or nests over {MAX_DEPTH} deep. "
                "Move large values to a declared file."
            )
        if isinstance(value, Mapping):
            return {key: copy(item, depth + 1) for key, item in value.items()}
        if isinstance(value, list | tuple):
            return [copy(item, depth + 1) for item in value]
        if isinstance(value, np.generic) and value.dtype.kind in "biuf":
            return value.item()
        return str(value) if isinstance(value, Path) else value

    return copy(root, 0)
