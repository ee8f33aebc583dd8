"""How a file writes its numbers, and what it writes where it has none."""

import re
from typing import NamedTuple, Self

from shardline.config.source import Source

NONFINITE = r"(?i:nan|-?inf|-?infinity)"
NO_VALUE = (
    r"(?i:#?n[/.]?a\.?|<na>|null|\(null\)|none|nil|missing|unknown|\\N|#[a-z/0]+[!?]"
    "|[-\u2013\u2014?.*]{1,3})"
)
"""What tools and people commonly write for a missing value."""

# Spreadsheets write a space that does not break, and a curled apostrophe.
_THOUSANDS = {" ": " \u00a0\u202f", "'": "'\u2019", ".": ".", ",": ","}


class Notation(NamedTuple):
    decimal: str = "."
    thousands: str | None = None

    @classmethod
    def of(cls, source: Source) -> Self:
        return cls(source.decimal, source.thousands)

    @property
    def mark(self) -> str:
        """A pattern for the mark between thousands."""
        return f"[{_THOUSANDS[self.thousands or '']}]"

    def spellings(self, integer: int) -> list[str]:
        """The integer without thousands marks, and with each form of them."""
        marks = _THOUSANDS.get(self.thousands or "", "")
        return [str(integer), *(f"{integer:,}".replace(",", mark) for mark in marks)]

    @property
    def grouped(self) -> str:
        """A pattern for a number with every mark in its place, and no leading zero."""
        return rf"-?[1-9]\d{{0,2}}({self.mark}\d{{3}})+({re.escape(self.decimal)}\d*)?"

    @property
    def number(self) -> str:
        """A pattern for any number."""
        point = re.escape(self.decimal)
        plain = rf"-?((0|[1-9]\d{{0,17}})({point}\d*)?|{point}\d+)([eE][-+]?\d+)?|{NONFINITE}"
        return f"{plain}|{self.grouped}" if self.thousands else plain


NOTATIONS = tuple(
    Notation(decimal, thousands)
    for thousands in (None, *_THOUSANDS)
    for decimal in ".,"
    if decimal != thousands
)
