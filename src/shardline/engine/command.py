"""The command line that does what a call from Python would, for an error to suggest."""

import json
import os
import shlex
from collections.abc import Mapping
from typing import Any

from shardline.config import parse_overrides
from shardline.engine.given import ConfigLike
from shardline.engine.pipeline import Overrides
from shardline.errors import ConfigError


def how_to_build(verb: str, config: ConfigLike, overrides: Overrides) -> str:
    """Advice without its full stop. It repeats no secret, which `--set` would refuse anyway."""
    if not isinstance(config, str | os.PathLike):
        same = "config and overrides" if overrides else "config"
        model = " (and `train=True` for a model)" if verb == "run" else ""
        return f"Call `shardline.materialize` with the same {same}{model}"
    words = ["shardline", verb, os.fspath(config)]
    for key, value in (overrides or {}).items():
        try:
            words += ["--set", _assignment(key, value)]
        except ConfigError:
            return f"Call `materialize` with the same overrides (--set does not take {key})"
    return f"Run `{shlex.join(words)}`"


def _assignment(key: str, value: Any) -> str:
    """Text is bare where `--set` reads it back as it is. All else is JSON, which is YAML too."""
    text = json.dumps(value, ensure_ascii=False, default=_plain)
    value = parse_overrides([f"{key}={text}"])[key]
    is_text = isinstance(value, str) and value.isprintable()
    is_bare = is_text and parse_overrides([f"{key}={value}"]) == {key: value}
    return f"{key}={value if is_bare else text}"


def _plain(value: Any) -> Any:
    return dict(value) if isinstance(value, Mapping) else str(value)
