"""JSON text to Python values, refusing what would lose one."""

import json
import math
from collections import Counter
from typing import Any

from shardline.sources.readers.text import excerpt

MAX_DEPTH = 32
TOO_DEEP = f"values are nested deeper than the limit of {MAX_DEPTH} levels."

_LAYOUT_HINT = "Write one object per line, or one array of objects."


def explain(error: Exception, hint: str = _LAYOUT_HINT) -> str:
    """Why `DECODER` raised ValueError or RecursionError."""
    if isinstance(error, RecursionError):
        return TOO_DEEP
    if isinstance(error, json.JSONDecodeError):
        found = error.doc[error.pos : error.pos + 30]
        return (
            f"this is not valid JSON ({error.msg.removesuffix(' at')} at "
            f"{repr(found) if found else 'the end'}). {hint}"
        )
    return str(error)


def _object(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    members = dict(pairs)
    if len(members) < len(pairs):
        [(key, _)] = Counter(key for key, _ in pairs).most_common(1)
        raise ValueError(f"the key {excerpt(key)} appears twice in one object. Keep one.")
    return members


def _float(text: str) -> float:
    if math.isinf(value := float(text)):
        raise ValueError(f"{excerpt(text)} is too large for a float. Write it as a string.")
    return value


DECODER = json.JSONDecoder(object_pairs_hook=_object, parse_float=_float)
