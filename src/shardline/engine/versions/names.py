"""The three ways to name a version: a tag, an id or a date. No text can be read as two of them."""

import re
from datetime import date, datetime, time, timedelta

from shardline.errors import ConfigError
from shardline.store.layout import TAG_NAME

VersionName = str | date
"""A tag, an id or its start, or a date as text, as a `date` or as a `datetime`."""

_ID = re.compile(r"[0-9a-f]{8,32}")
_DATE = re.compile(
    r"\d{4}-\d\d-\d\d([T ]\d\d(?P<minutes>:\d\d)?(?P<seconds>:\d\d)?(?P<fraction>\.\d+)?"
    r"( ?(Z|[+-]\d\d(:?\d\d)?))?)?"
)
_TICK = timedelta(microseconds=1)


def is_id(name: str) -> bool:
    return bool(_ID.fullmatch(name))


def moment_of(name: VersionName) -> datetime | None:
    """The last instant of the day, hour, minute or second that is named. None if it is no date.

    A date without a time zone is in this machine's zone.
    """
    try:
        moment = _as_written(name)
        # A pandas Timestamp is a datetime whose own `astimezone` needs a zone.
        return moment and (moment if moment.tzinfo else datetime.astimezone(moment))
    except (ValueError, OverflowError) as error:
        raise ConfigError(f"{name} is not a date: {error}.") from None


def check_tag(name: str) -> None:
    if not isinstance(name, str) or not re.fullmatch(TAG_NAME, name):
        raise ConfigError(
            f"{name!r} cannot be a tag. Use up to 64 letters, digits, dots, _ and -, and begin "
            "with a letter or a digit."
        )
    if is_id(name) or _DATE.fullmatch(name):
        kind = "an id" if is_id(name) else "a date"
        raise ConfigError(f"{name} cannot be a tag, as it would be read as {kind}. Try v{name}.")


def _as_written(name: VersionName) -> datetime | None:
    if isinstance(name, date):
        return name if isinstance(name, datetime) else datetime.combine(name, time.max)
    if not (match := _DATE.fullmatch(name)):
        return None
    if not match[1]:
        return datetime.combine(date.fromisoformat(name), time.max)
    moment = datetime.fromisoformat(name[:11] + name[11:].replace(" ", ""))
    unit = "seconds" if match["seconds"] else "minutes" if match["minutes"] else "hours"
    return moment if match["fraction"] else moment + timedelta(**{unit: 1}) - _TICK
