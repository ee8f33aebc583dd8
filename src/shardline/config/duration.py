"""A length of time in a config: seconds, or a number and its unit, as in `90s` or `1.5h`."""

import re
from datetime import timedelta
from typing import Annotated, Any

from pydantic import BeforeValidator

_SECONDS = {None: 1, "ms": 0.001, "s": 1, "m": 60, "h": 3600, "d": 86400}
_SHORT = re.compile(r"(\d{1,6}(?:\.\d+)?) ?(ms|[smhd])?")


def _read(value: Any) -> Any:
    if isinstance(value, str) and (short := _SHORT.fullmatch(value)):
        return timedelta(seconds=float(short[1]) * _SECONDS[short[2]])
    return str(value) if isinstance(value, bool) else value  # which would pass for a second


Duration = Annotated[timedelta, BeforeValidator(_read)]
