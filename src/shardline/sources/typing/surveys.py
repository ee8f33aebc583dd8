"""What a pass over one piece learns about its columns."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, Self

import pyarrow as pa

from shardline.formats.schema import schema_from_text, schema_to_text
from shardline.sources.typing.tallies import Tally

SURVEY, TALLIES, ROWS = "survey", "tallies", "rows"
"""The names under a record's `facts`."""

Sink = Callable[[pa.Table], None]
"""Takes the rows that a survey passes over, to spare a second pass."""


@dataclass(frozen=True)
class Survey:
    """The piece's selected columns, each with its own type or the declared one.

    A column of text that is still to be typed has the null type, and the kinds of cell that it
    holds under `cells`. With `sparse`, a column that is absent means nulls, not a mistake.
    `singles` are lists that always hold one value, and are scalars unless they do not elsewhere.
    """

    schema: pa.Schema
    cells: dict[str, list[str]] = field(default_factory=dict)
    sparse: bool = False
    singles: list[str] = field(default_factory=list)
    tallies: dict[str, Tally] = field(default_factory=dict)
    rows: int | None = None

    def to_facts(self) -> dict[str, Any]:
        """The counts are stored beside the survey, so that an earlier release can still read it."""
        survey = vars(self) | {"schema": schema_to_text(self.schema)}
        del survey["tallies"], survey["rows"]
        tallies = {name: tally.to_json() for name, tally in self.tallies.items()}
        counts = {TALLIES: tallies, ROWS: self.rows}
        return {SURVEY: survey} | {name: value for name, value in counts.items() if value}

    @classmethod
    def from_json(cls, value: dict[str, Any]) -> Self:
        return cls(**value | {"schema": schema_from_text(value["schema"])})
