"""What counts as a secret, to be kept out of logs, manifests and flow parameters."""

import re

_SECRET_NAME = re.compile(
    r"password|passwd|(^|[_.-])(secret|credentials?|(api|access|private|secret)[_-]?key"
    r"|(access|api|auth|bearer|hf|hub|session)[_-]?token)([_.-]|$)|(^|\.)token$|(?-i:_TOKEN$)",
    re.IGNORECASE,
)
_DOUBTFUL_NAME = re.compile(r"(^|_)(KEY|PASS|PWD|AUTH|DSN|PAT)(_|$)", re.IGNORECASE)
_URL_WITH_SECRET = re.compile(
    r"://[^/\s@]*:[^/\s@]*@|://\S*[?&][\w-]*(signature|sig|token|key)=", re.IGNORECASE
)


def is_secret_name(name: str) -> bool:
    """Whether an argument or environment variable is named like a secret, as `api_key` is."""
    return bool(_SECRET_NAME.search(name))


def may_be_secret_name(name: str) -> bool:
    """A wider net, for a variable that would leave this machine: `DB_PASS`, but `SORT_KEY` too."""
    return is_secret_name(name) or bool(_DOUBTFUL_NAME.search(name))


def holds_secret(text: str) -> bool:
    """Whether a text holds a URL with a password or a signature in it."""
    return bool(_URL_WITH_SECRET.search(text))
