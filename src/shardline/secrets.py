"""What counts as a secret, to be kept out of logs, manifests and flow parameters."""

import os
import re
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

MASK = "***"
SHORTEST_MASKED = 6  # to mask `1` or `true` would garble a log

_SECRET_NAME = re.compile(
    r"password|passwd|(^|[_.-])(secret|credentials?|(api|access|private|secret)[_-]?key"
    r"|(access|api|auth|bearer|hf|hub|session)[_-]?token)([_.-]|$)|(^|\.)token$|(?-i:_TOKEN$)",
    re.IGNORECASE,
)
_DOUBTFUL_NAME = re.compile(
    r"(^|_)(KEY|PASS|PWD|AUTH|DSN|PAT|SAS|CONNECTION_STRING)(_|$)", re.IGNORECASE
)
_URL_WITH_SECRET = re.compile(
    r"://[^/\s@]*:[^/\s@]*@|://\S*[?&][\w-]*(signature|sig|token|key)=", re.IGNORECASE
)
_SECRET_IN_URL = re.compile(
    r"(://[^/\s@:]*:)[^/\s@]+(?=@)|([?&][\w-]{0,40}(?:signature|sig|token|key)=)[^\s&'\"]+",
    re.IGNORECASE,
)


def is_secret_name(name: str) -> bool:
    """Whether an argument or environment variable is named like a secret, as `api_key` is."""
    return bool(_SECRET_NAME.search(name))


def may_be_secret_name(name: str) -> bool:
    """A wider test for variables that leave this machine. It matches `DB_PASS`, and `SORT_KEY`."""
    return is_secret_name(name) or bool(_DOUBTFUL_NAME.search(name))


def holds_secret(text: str) -> bool:
    """Whether a text holds a URL with a password or a signature in it."""
    return bool(_URL_WITH_SECRET.search(text))


def secret_values(value: Any, is_secret: bool = False) -> Iterator[str]:
    """The values, at any depth of some settings, whose key is named like a secret."""
    if isinstance(value, Mapping):
        for name, item in value.items():
            yield from secret_values(item, is_secret or is_secret_name(str(name)))
    elif isinstance(value, list | tuple):
        for item in value:
            yield from secret_values(item, is_secret)
    elif is_secret:
        yield str(value)


def masked(text: str, secrets: Iterable[str] = ()) -> str:
    """The text with `secrets` masked, as well as secrets from the environment and in URLs."""
    own = [os.environ[name] for name in os.environ if name != "PWD" and may_be_secret_name(name)]
    lines = {line.strip() for secret in (*secrets, *own) for line in secret.splitlines()}
    for line in sorted(lines, key=len, reverse=True):
        if len(line) >= SHORTEST_MASKED:
            text = text.replace(line, MASK)
    return _SECRET_IN_URL.sub(rf"\1\2{MASK}", text)
