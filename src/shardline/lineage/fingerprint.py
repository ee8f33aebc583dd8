"""The stored record of what a stage ran with, and how two such records differ."""

import json
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace
from typing import Any, Self

from shardline.digests import digest_of
from shardline.errors import ConfigError
from shardline.lineage.surroundings.variables import LABEL
from shardline.secrets import holds_secret, is_secret_name

_HIDDEN = "secret:"
_LONGEST_SHOWN = 60


@dataclass(frozen=True)
class Fingerprint:
    """Two runs of a stage with equal digests give the same result from the same input.

    `env` has a digest for each variable that the stage declares, which a worker checks. It is
    stored as a part of `code`, by `with_variables`.
    """

    code: Mapping[str, str] = field(default_factory=dict)
    libraries: Mapping[str, str] = field(default_factory=dict)
    files: Mapping[str, str] = field(default_factory=dict)
    settings: Mapping[str, Any] = field(default_factory=dict)
    env: Mapping[str, str] = field(default_factory=dict, compare=False)

    @property
    def digest(self) -> str:
        return digest_of(self.to_json())

    def to_json(self) -> dict[str, dict[str, str]]:
        """A JSON object. Each setting is JSON text, so a writer that sorts keys changes nothing."""
        return {
            "code": dict(self.code),
            "libraries": dict(self.libraries),
            "files": dict(self.files),
            "settings": {name: _text(value) for name, value in self.settings.items()},
        }

    @classmethod
    def from_json(cls, record: Mapping[str, Mapping[str, str]]) -> Self:
        settings = {name: json.loads(text) for name, text in record["settings"].items()}
        return cls(record["code"], record["libraries"], record["files"], settings)

    def with_settings(self, settings: Mapping[str, Any]) -> Self:
        """A copy with these settings added. Of a secret, only its digest is kept."""
        hidden = {name: _without_secrets(name, value) for name, value in settings.items()}
        return replace(self, settings={**self.settings, **hidden})

    def with_files(self, files: Mapping[str, str]) -> Self:
        return replace(self, files={**self.files, **files})

    def with_variables(self, digests: Mapping[str, str]) -> Self:
        code = {**self.code, **{LABEL + name: digest for name, digest in digests.items()}}
        return replace(self, code=dict(sorted(code.items())))

    def changes_since(self, old: "Fingerprint") -> list[str]:
        """The reasons for a rerun, in the user's terms. Empty only if the digests are equal."""
        before, after = old.to_json(), self.to_json()
        differences = {part: list(_differences(before[part], after[part])) for part in after}
        # Code that joins or leaves is the consequence of an edit, where there is one to name.
        edits = [(label, was, now) for label, was, now in differences["code"] if was and now]
        return [
            *(f"{label} {_verb(was, now)}" for label, was, now in edits or differences["code"]),
            *(
                _transition(name.removeprefix("args."), was, now)
                for name, was, now in differences["settings"]
            ),
            *(f"file {name} {_verb(was, now)}" for name, was, now in differences["files"]),
            *(_transition(name, was, now) for name, was, now in differences["libraries"]),
        ]


class Unfollowed(Fingerprint):
    """What a worker is told of a pinned stage: only its `env`. It has no code, so it is falsy."""

    def __bool__(self) -> bool:
        return False


def _text(value: Any) -> str:
    return json.dumps(value, ensure_ascii=False)


def _without_secrets(name: str, value: Any) -> Any:
    if is_secret_name(name) or (isinstance(value, str) and holds_secret(value)):
        return _HIDDEN + digest_of(_text(value))
    if isinstance(value, Mapping):
        if all(isinstance(key, str) and not holds_secret(key) for key in value):
            return {key: _without_secrets(key, item) for key, item in value.items()}
        # JSON would turn the key 1 into "1", which a function can tell apart.
        pairs = [[_without_secrets("", k), _without_secrets(str(k), v)] for k, v in value.items()]
        return {"<pairs>": pairs}
    if isinstance(value, list | tuple):
        return [_without_secrets(name, item) for item in value]
    if value is None or isinstance(value, str | int | float):
        return value
    raise ConfigError(
        f"The setting {name} holds a {type(value).__name__}. Use text (in quotes), numbers, "
        "booleans, lists and mappings."
    )


def _differences(
    old: Mapping[str, str], new: Mapping[str, str]
) -> Iterator[tuple[str, str | None, str | None]]:
    for name in sorted({*old, *new}):
        if old.get(name) != new.get(name):
            yield name, old.get(name), new.get(name)


def _verb(was: str | None, now: str | None) -> str:
    return "added" if was is None else "removed" if now is None else "changed"


def _transition(name: str, was: str | None, now: str | None) -> str:
    if was and now and len(was + now) <= _LONGEST_SHOWN and _HIDDEN not in was + now:
        return f"{name} {was} → {now}"
    return f"{name} {_verb(was, now)}"
