"""Counts a column's numbers and its other cells, for as long as it might be meant as numbers."""

import re

import pyarrow as pa
import pyarrow.compute as pc

from shardline.sources.readers.csv.cells import long_words, matches, partition
from shardline.sources.typing.cell_kinds import Kind
from shardline.sources.typing.notation import NO_VALUE, NOTATIONS, Notation
from shardline.sources.typing.tallies import MAX_SPELLINGS, Tally

_MANY_WORDS = 100
_EXAMPLE_CHARACTERS = 60
_ANY_NUMBER = "|".join(notation.number for notation in NOTATIONS)
# Such as $5, 5 %, (5), 5- and a typographic minus.
_SIGN, _DIGITS = "[$€£¥₹\u2212]", r"-?\d[\d.,]*"
_AMOUNT = rf"-?{_SIGN} ?{_DIGITS}|{_DIGITS}\pZ?({_SIGN}|[%-])|\({_SIGN}?{_DIGITS}\)"
_SIGNED, _FRACTION = r"\+\d+([.,]\d+)?", ".*[.,].*"
_TOTAL = re.compile(r"(grand )?totals?:?", re.IGNORECASE)
# Such as 00501, +4420, a long id, C536379, 12345-6789, 221B and 1.2.3.
_CODE = r"[+0]\d[\d -]*|\d{19,}|[A-Za-z][\w-]*\d[\w -]*|\d+(-\d+)+|\d+[A-Z]|\d+(\.\d+){2,}"


def count(tally: Tally, values: pa.Array, kinds: set[Kind], notation: Notation, done: int) -> None:
    """Add a block's trimmed `values`, which are of these `kinds` and follow `done` rows."""
    if Kind.TEXT not in kinds:  # The usual block costs no further pass.
        tally.numbers += len(values) - values.null_count
        tally.has_fractions |= Kind.FLOAT in kinds
        return

    def note(sort: str, cells: pa.Array) -> None:
        if len(cells) and sort not in tally.examples:
            row = done + pc.index(values, cells[0]).as_py() + 1
            tally.examples[sort] = row, cells[0].as_py()[:_EXAMPLE_CHARACTERS]

    cells = values.drop_null()
    is_word = long_words(cells)
    sure = int(is_word.sum())
    is_prose = tally.words + sure > max(_MANY_WORDS, tally.numbers + len(cells) - sure)
    numbers, others = partition(cells.filter(~is_word) if is_prose else cells, _ANY_NUMBER)
    no_values, others = partition(others, NO_VALUE)
    amounts, words = partition(others, _AMOUNT)
    signed, unsigned = partition(words, _SIGNED)
    if tally.has_fractions or matches(signed, _FRACTION).true_count:  # Else +4420 is a code.
        words, tally.has_fractions = unsigned, True
        tally.numbers += len(signed)
        note("signed", signed)
    tally.words += sure if is_prose else 0
    tally.numbers += len(numbers) + len(amounts)
    tally.words += len(words)
    tally.has_fractions = tally.has_fractions or matches(numbers, _FRACTION).true_count > 0
    tally.is_text = tally.words > max(_MANY_WORDS, tally.numbers) or (
        not tally.has_fractions and matches(words, _CODE).true_count > 0
    )
    if tally.is_text:
        return
    spellings = pc.unique(no_values)[:MAX_SPELLINGS].to_pylist()
    tally.no_values = list(dict.fromkeys(tally.no_values + spellings))[:MAX_SPELLINGS]
    _, marked = partition(numbers, notation.number)
    if len(marked):
        tally.notations = tuple(
            each for each in tally.notations if not matches(numbers, each.number).false_count
        )
    note("word", words)
    note("no_value", no_values)
    note("marked", marked)
    note("amount", amounts)


def note_total(tallies: dict[str, Tally], rows: pa.RecordBatch, schema: pa.Schema) -> None:
    """Note if the last row is labelled as a total, which the types alone would not reveal."""
    cells = ((name, rows[i][-1].as_py().strip()) for i, name in enumerate(rows.schema.names))
    name, label = next((cell for cell in cells if cell[1]), ("", ""))
    declared = (pa.types.is_integer(kind) or pa.types.is_floating(kind) for kind in schema.types)
    has_numbers = any(tally.numbers for tally in tallies.values()) or any(declared)
    if name in tallies and _TOTAL.fullmatch(label) and has_numbers:
        tallies[name].total = label
