"""From a config file to a checked `Config`, or to one message about what is wrong with it."""

import difflib
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from pydantic import ValidationError
from pydantic_core import ErrorDetails

from shardline.config.base import NAME_PATTERN, TARGET_PATTERN, Section
from shardline.config.document import apply_overrides, read_document
from shardline.config.pipeline import Config
from shardline.config.stages import KINDS
from shardline.errors import ConfigError
from shardline.secrets import holds_secret

_PATTERNS = {
    NAME_PATTERN: "use up to 64 letters, digits, _ and -",
    TARGET_PATTERN: "write it as module:name, as in tasks.transforms.text:Tokenize",
}


def find_root(config: Path) -> Path:
    """The nearest folder above `config` that holds `flows/`, or else the config's own."""
    folders = config.resolve().parents
    return next((folder for folder in folders if (folder / "flows").is_dir()), folders[0])


def load_config(path: Path, overrides: Mapping[str, Any] | None = None) -> Config:
    document = read_document(path)
    apply_overrides(document, overrides or {})
    try:
        config = Config.model_validate(document)
    except ValidationError as error:
        problems = dict.fromkeys(_explain(details, document) for details in _causes(error))
        raise ConfigError("\n".join(f"{path}: {problem}." for problem in problems)) from None
    patterns = (pattern for split in config.source.splits for pattern in config.source.paths(split))
    if any(map(holds_secret, (config.store, config.cluster, *patterns))):
        raise ConfigError(
            f"{path}: an address holds a password or signature, which would end up in logs. "
            "Give credentials through the environment."
        )
    return config


def _causes(error: ValidationError) -> list[ErrorDetails]:
    """The errors, with unknown keys first: a misspelt key also makes the real one missing."""
    return sorted(error.errors(), key=lambda details: details["type"] != "extra_forbidden")


def _explain(details: ErrorDetails, document: dict[str, Any]) -> str:
    parts = _location(details["loc"], document)
    where = ".".join(parts)
    match details["type"]:
        case "extra_forbidden":
            near = difflib.get_close_matches(parts[-1], set(_keys(Section)) - {parts[-1]}, 1)
            advice = f"Did you mean {near[0]}? If not, remove it" if near else "Remove it"
            return f"unknown key {where}. {advice}"
        case "string_type" if parts[-1] == "[key]":
            return f"the key {details['input']!r} under {parts[0]} must be text. Put it in quotes"
        case "missing":
            return f"{where} is required"
        case "string_pattern_mismatch" if details["ctx"]["pattern"] in _PATTERNS:
            problem = f"{details['input']!r} is not valid: {_PATTERNS[details['ctx']['pattern']]}"
        case "invalid-json-value":
            problem = f"{details['input']} is not a JSON value. Put it in quotes"
        case _:
            problem = details["msg"].removeprefix("Value error, ").rstrip(".")
    return f"{where}: {problem}" if where else problem


def _location(location: tuple[int | str, ...], document: dict[str, Any]) -> list[str]:
    """A location as `--set` spells it: a stage by its name, and without its kind."""
    match location:
        case ("stages", int(index), *rest):
            stage = document["stages"][index]
            name = stage.get("name", index) if isinstance(stage, dict) else index
            location = ("stages", name, *(rest[1:] if rest and rest[0] in KINDS else rest))
    return [str(part) for part in location]


def _keys(section: type[Section]) -> Iterator[str]:
    yield from section.model_fields
    for subclass in section.__subclasses__():
        yield from _keys(subclass)
