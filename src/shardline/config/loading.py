"""From a config to a checked object, or to one message about what is wrong with it."""

import difflib
from datetime import date
from pathlib import Path
from typing import Any, TypeVar

from pydantic import ValidationError
from pydantic_core import ErrorDetails

from shardline.config.base import NAME_PATTERN, TARGET_PATTERN, Section
from shardline.errors import ConfigError

Model = TypeVar("Model", bound=Section)

_PATTERNS = {
    NAME_PATTERN: "use up to 64 letters, digits, _ and -",
    TARGET_PATTERN: "write it as module:name, as in shardline.transforms.text:Tokenize",
}


def find_root(config: Path) -> Path:
    """The nearest folder above `config` that holds `flows/`, or else the config's own."""
    return root_around(config.resolve().parent)


def root_around(folder: Path) -> Path:
    """The nearest of `folder` and those above it that holds `flows/`, or else `folder`."""
    folder = folder.resolve()
    return next((each for each in (folder, *folder.parents) if (each / "flows").is_dir()), folder)


def checked(model: type[Model], document: dict[str, Any], where: str) -> Model:
    try:
        return model.model_validate(document)
    except ValidationError as error:
        problems = dict.fromkeys(_explain(details, document) for details in error.errors())
        raise ConfigError("\n".join(f"{where}: {problem}." for problem in problems)) from None


def _explain(details: ErrorDetails, document: dict[str, Any]) -> str:
    parts, context = _location(details["loc"], document), details.get("ctx", {})
    match details["type"]:
        case "unknown_key":
            key, keys = context["key"], context["keys"]
            near = difflib.get_close_matches(key, keys, 1)
            guess = f"Did you mean {near[0]}? " if near else ""
            where = ".".join([*parts, key])
            return f"unknown key {where}. {guess}The keys there are {', '.join(keys)}"
        case "string_type" if details["loc"][-1] == "[key]":
            return f"the key {details['input']!r} under {parts[0]} must be text. Put it in quotes"
        case "missing":
            return f"{'.'.join([*parts, str(details['loc'][-1])])} is required"
        case "string_pattern_mismatch" if context["pattern"] in _PATTERNS:
            problem = f"{details['input']!r} is not valid: {_PATTERNS[context['pattern']]}"
        case "invalid-json-value" if isinstance(details["input"], date):
            problem = f"{details['input']} is not a JSON value. Put it in quotes"
        case "invalid-json-value":
            problem = (
                f"this {type(details['input']).__name__} is not a JSON value. Give numbers, text, "
                "lists or dicts, or save it and declare the file under `files`"
            )
        case "tuple_type":
            problem = "write a list here, with a dash before each item"
        case "time_delta_parsing":
            problem = "give seconds, or a time such as 90s, 15m, 6h or 1d"
        case _:
            problem = details["msg"].removeprefix("Value error, ").rstrip(".")
    return f"{'.'.join(parts)}: {problem}" if parts else problem


def _location(location: tuple[int | str, ...], document: dict[str, Any]) -> list[str]:
    """An error's location as `--set` spells it: stages by name, and only keys that the file has."""
    match location:
        case ("stages", int(index), _kind, *rest):
            location = ("stages", index, *rest)
    parts: list[str] = []
    node: Any = document
    for part in location:
        if isinstance(node, dict) and part in node:
            node = node[part]
            parts.append(str(part))
        elif isinstance(node, list) and isinstance(part, int):
            node = node[part]
            parts.append(str(node.get("name", part) if isinstance(node, dict) else part))
    return parts
