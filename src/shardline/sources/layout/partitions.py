"""Hive's folders, such as year=2024/, as columns."""

import re
from contextlib import suppress
from math import isfinite
from urllib.parse import unquote_to_bytes

from shardline.errors import DataError
from shardline.sources.typing.cell_kinds import Kind, integer_kind

NULL = "__HIVE_DEFAULT_PARTITION__"


def names_in(folder: str) -> list[str]:
    """The columns that a path spells, as it spells them."""
    return [name for name, _ in _pairs(folder)]


def partitions_of(folder: str) -> dict[str, str | None]:
    """The text of each column, outermost folder first."""
    found: dict[str, str | None] = {}
    for pair in _pairs(folder):
        try:
            name, text = (unquote_to_bytes(escaped).decode() for escaped in pair)
        except UnicodeError:
            raise DataError(f"the folder {folder!a} is not named in UTF-8. Rename it.") from None
        value = None if text == NULL else text
        if found.setdefault(name, value) != value:
            raise DataError(f"{folder} gives the column {name!r} two values. Rename one folder.")
    return found


def kind_of(text: str) -> Kind:
    """Text is a number only if it would be written the same again, so 1.10 and 1.1 stay apart."""
    if re.fullmatch(r"0|-?[1-9][0-9]{0,18}", text):
        return integer_kind(int(text), int(text))
    with suppress(ValueError):
        if isfinite(float(text)) and repr(float(text)) == text:
            return Kind.FLOAT
    return Kind.TEXT


def _pairs(folder: str) -> list[tuple[str, str]]:
    return re.findall(r"(?:^|/)([^/=]+)=([^/]*)", folder)
