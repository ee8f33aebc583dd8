"""Checks of the plain options that a caller passes."""

import math
from numbers import Integral
from typing import Any

from shardline.errors import ConfigError


def integer(option: str, value: Any, low: int, high: float = math.inf) -> int:
    if isinstance(value, bool) or not isinstance(value, Integral) or not low <= int(value) <= high:
        bounds = f"of {low} or more" if high == math.inf else f"from {low} to {high}"
        raise ConfigError(f"{option}={value!r}: give an integer {bounds}.")
    return int(value)


def integer_or_none(option: str, value: Any, low: int) -> int | None:
    return None if value is None else integer(option, value, low)


def require_flags(**options: Any) -> None:
    for option, value in options.items():
        if not isinstance(value, bool):
            raise ConfigError(f"{option}={value!r}: give True or False.")


def require_functions(**options: Any) -> None:
    for option, value in options.items():
        if value is not None and not callable(value):
            raise ConfigError(f"{option}={value!r}: give a function, or None.")
