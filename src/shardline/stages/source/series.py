"""The records of a series of small files, which say what each file's own record would."""

import json
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import Any

from shardline.sources import SURVEY, Piece, Series
from shardline.store import Record, SeriesOrigin

SURVEYS, PLACES, FILE_ROWS = "surveys", "places", "file rows"
"""The names under `facts` of the distinct surveys, and of each file's place there and row count."""

Facts = Mapping[str, Any]


def joined_facts(each: Iterable[Facts]) -> Facts:
    distinct: dict[str, int] = {}
    places = [distinct.setdefault(json.dumps(facts), len(distinct)) for facts in each]
    return {SURVEYS: list(map(json.loads, distinct)), PLACES: places}


def facts_by_file(records: Mapping[Piece, Record | None]) -> Iterator[tuple[Piece, Facts]]:
    """What the surveys found, as far as they have been made."""
    for piece, record in records.items():
        if record and isinstance(piece, Series):
            surveys = (record.facts[SURVEYS][place] for place in record.facts[PLACES])
            yield from zip(piece.members, surveys, strict=True)
        elif record:
            yield piece, record.facts


def distinct_surveys(
    pieces: Iterable[Piece], records: Mapping[Piece, Record | None]
) -> Iterator[tuple[Piece, Any]]:
    """The surveys for `agree`, which needs only the first file of a series that gave each."""
    for piece in pieces:
        if (record := records[piece]) and isinstance(piece, Series):
            for place, facts in enumerate(record.facts[SURVEYS]):
                yield piece.members[record.facts[PLACES].index(place)], facts[SURVEY]
        elif record:
            yield piece, record.facts[SURVEY]


def rows_by_file(piece: Piece, record: Record | None) -> Iterable[tuple[str, int | None]]:
    """The name and the row count of each file, or None if it is yet to be read."""
    if not isinstance(piece, Series):
        return [(piece.name, record.rows if record else None)]
    counts: Sequence[int | None] = record.facts[FILE_ROWS] if record else [None] * len(piece.files)
    return zip((file.path for file in piece.files), counts, strict=True)


def origin_of(piece: Piece, record: Record | None, portable: Callable[[str], str]) -> str:
    if record and isinstance(piece, Series):
        names = (portable(file.path) for file in piece.files)
        return SeriesOrigin.of(zip(names, record.facts[FILE_ROWS], strict=True))
    return portable(piece.name)
