"""The origin of a shard that holds the rows of many small files."""

from collections.abc import Iterable, Sequence
from typing import Self

SERIES = "series"
"""The name under a source manifest's `facts` of the `files` of each `SeriesOrigin`."""


class SeriesOrigin(str):
    """A name for consecutive files, which also knows the name and the row count of each.

    Stages hand it on as they do any origin. In a manifest it is plain text.
    """

    files: Sequence[tuple[str, int]]

    @classmethod
    def of(cls, files: Iterable[tuple[str, int]]) -> Self:
        own = list(files)
        origin = cls(series_name(own[0][0], own[-1][0]))
        origin.files = own
        return origin

    def locate(self, row: int) -> tuple[str, int]:
        """The file that holds a row, and the row's number there. Both count from 1."""
        for name, count in self.files:
            if row <= count:
                return name, row
            row -= count
        raise IndexError(f"there are not so many rows in {self}")


def series_name(first: str, last: str) -> str:
    return f"the files {first} to {last}"
