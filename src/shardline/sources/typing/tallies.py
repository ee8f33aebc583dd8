"""How near a column of text cells comes to being one of numbers."""

from dataclasses import dataclass, field
from typing import Any, Self

from shardline.sources.typing.notation import NOTATIONS, Notation

MAX_SPELLINGS = 5


@dataclass
class Tally:
    """One column of one piece. It is stored beside the survey, and decides only warnings.

    `numbers` counts the cells that are numbers, however written, and `notations` are those that
    fit them. Of the other cells, `no_values` are the spellings of a missing value, and `words`
    counts the rest. `examples` has the row and text of the first cell of each sort: a `word`, a
    `no_value`, an `amount` such as $5, a number that is `signed` with a plus, or one that is
    `marked` otherwise than the config says. With `is_text`, counting stopped because the column
    plainly holds text or codes. `total` is the cell, if any, that labels the last row as totals.
    """

    numbers: int = 0
    words: int = 0
    no_values: list[str] = field(default_factory=list)
    notations: tuple[Notation, ...] = NOTATIONS
    examples: dict[str, tuple[int, str]] = field(default_factory=dict)
    has_fractions: bool = False
    is_text: bool = False
    total: str | None = None

    def to_json(self) -> dict[str, Any]:
        kept = Tally(is_text=True, total=self.total) if self.is_text else self
        defaults = vars(Tally())
        return {name: value for name, value in vars(kept).items() if value != defaults[name]}

    @classmethod
    def from_json(cls, value: dict[str, Any]) -> Self:
        tally = cls(**value)
        tally.notations = tuple(Notation(*pair) for pair in tally.notations)
        return tally
