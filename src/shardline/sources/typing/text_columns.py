"""Warnings of columns that became text though they look meant as numbers, and of totals."""

import json
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple

from shardline.config.source import Source
from shardline.formats.schema import is_text
from shardline.sources.finding.oversights import some_of
from shardline.sources.pieces import Piece
from shardline.sources.readers.text import excerpt
from shardline.sources.typing.cell_kinds import Kind
from shardline.sources.typing.notation import NOTATIONS, Notation
from shardline.sources.typing.surveys import ROWS, SURVEY, TALLIES, Survey
from shardline.sources.typing.tallies import MAX_SPELLINGS, Tally

NUMBERS_PER_WORD = 9
NUMBERS_FOR_ONE_WORD = 3


class _Finding(NamedTuple):
    column: str
    cell: str
    remedy: str


def text_columns(surveyed: Sequence[tuple[Piece, Mapping[str, Any]]], source: Source) -> list[str]:
    """From the facts of each piece's survey, one warning for all columns with the same remedy."""
    surveyed = list(_as_in_the_file(surveyed))
    by_remedy: dict[str, list[_Finding]] = {}
    for column, tallies in _suspects(surveyed).items():
        if finding := _finding(column, tallies, source):
            by_remedy.setdefault(finding.remedy, []).append(finding)
    warnings = []
    for first, *rest in by_remedy.values():
        others = f" So is each of {some_of([repr(f.column) for f in rest])}." if rest else ""
        warnings.append(
            f"column {first.column!r} is read as text, because {first.cell}.{others} "
            f"{first.remedy} If it is text, declare it as string under `source.types`."
        )
    named = {finding.column for findings in by_remedy.values() for finding in findings}
    return warnings + _totals(surveyed, named)


def _as_in_the_file(
    surveyed: Sequence[tuple[Piece, Mapping[str, Any]]],
) -> Iterator[tuple[Piece, Mapping[str, Any]]]:
    """Count each span's rows from the top of its file, and keep a total only in its last row."""
    blank_from = {piece.name: piece.files[0].size for piece, _ in surveyed if piece.span}
    for piece, facts in reversed(surveyed):
        if piece.span and piece.span.stop == blank_from[piece.name] and ROWS not in facts:
            blank_from[piece.name] = piece.span.start
    before, end = 0, None
    for piece, facts in surveyed:
        if piece.span is None or TALLIES not in facts:
            yield piece, facts
            continue
        if (piece.name, piece.span.start) != end:
            before = 0
        tallies = dict(_tallies(facts))
        for tally in tallies.values():
            tally.examples = {s: (before + row, text) for s, (row, text) in tally.examples.items()}
            if piece.span.stop < blank_from[piece.name]:
                tally.total = None
        yield piece, {**facts, TALLIES: {name: each.to_json() for name, each in tallies.items()}}
        before, end = before + facts.get(ROWS, 0), (piece.name, piece.span.stop)


def _totals(surveyed: Sequence[tuple[Piece, Mapping[str, Any]]], named: set[str]) -> list[str]:
    """A warning about rows of totals, unless their label is in one of the `named` columns."""
    found = [
        (piece.name, column, tally["total"])
        for piece, facts in surveyed
        for column, tally in facts.get(TALLIES, {}).items()
        if "total" in tally and column not in named
    ]
    if not found:
        return []
    files, columns, labels = zip(*found, strict=True)
    return [
        f"the last row of {some_of(files)} is labelled {labels[0]!r}, and is read as data. Remove "
        f"it. If it is data, declare {columns[0]!r} as string under `source.types`."
    ]


def _suspects(
    surveyed: Sequence[tuple[Piece, Mapping[str, Any]]],
) -> dict[str, list[tuple[str, Tally]]]:
    """Each file's tally of the columns that have an odd cell in some file."""
    suspects: dict[str, list[tuple[str, Tally]]] = {
        column: []
        for _, facts in surveyed
        for column, tally in facts.get(TALLIES, {}).items()
        if "examples" in tally
    }
    for piece, facts in surveyed if suspects else ():
        for column, tally in _tallies(facts):
            if column in suspects:
                suspects[column].append((piece.name, tally))
    return suspects


def _tallies(facts: Mapping[str, Any]) -> Iterator[tuple[str, Tally]]:
    if TALLIES in facts:
        yield from ((name, Tally.from_json(value)) for name, value in facts[TALLIES].items())
        return
    # Another format has no tallies, and nor has a survey that an earlier release stored.
    survey = Survey.from_json(facts[SURVEY])
    for field in survey.schema:
        kinds = survey.cells.get(field.name, [])
        holds_text = is_text(field.type) or Kind.TEXT in kinds
        yield field.name, Tally(len(kinds), has_fractions=Kind.FLOAT in kinds, is_text=holds_text)


def _finding(column: str, named: list[tuple[str, Tally]], source: Source) -> _Finding | None:
    tallies = [tally for _, tally in named]
    numbers, words = sum(t.numbers for t in tallies), sum(t.words for t in tallies)
    few_words = max(numbers // NUMBERS_PER_WORD, numbers >= NUMBERS_FOR_ONE_WORD)
    if any(tally.is_text for tally in tallies) or not numbers or words > few_words:
        return None
    cells: dict[str, str] = {}
    for file, tally in named:
        for sort, (row, text) in tally.examples.items():
            cells.setdefault(sort, f"{file} has {excerpt(text)} in row {row:,}")
    remedies = []
    if "marked" in cells:
        remedies.append(_notation_remedy(tallies, Notation.of(source)))
    if "no_value" in cells:
        spellings = sorted({text for tally in tallies for text in tally.no_values})
        listed = json.dumps(spellings[:MAX_SPELLINGS], ensure_ascii=False)
        remedies.append(f"To read {listed} as null, list that under `source.null_values`.")
    if "signed" in cells:
        remedies.append("To read a plus sign, declare the column as float64 under `source.types`.")
    if "amount" in cells:
        remedies.append(
            "No option reads a currency, a percentage or a negative other than -5: save plain "
            "numbers, or convert them in a stage."
        )
    if "word" in cells:
        remedies.append(
            "Nearly all cells are numbers: mend the others, remove a row of totals or units, or "
            "list what stands for no value under `source.null_values`."
        )
    return _Finding(column, " and ".join(cells.values()), " ".join(remedies))


def _notation_remedy(tallies: list[Tally], given: Notation) -> str:
    fitting = [each for each in NOTATIONS if all(each in tally.notations for tally in tallies)]
    if any(tally.has_fractions and "marked" not in tally.examples for tally in tallies):
        fitting = [each for each in fitting if given.decimal in each]
    # The first with each decimal mark is the plainest. Both fit a column such as 1,234.
    plainest = {each.decimal: each for each in reversed(fitting)}
    if len(plainest) > len({each.thousands for each in plainest.values()}):
        plainest = {given.decimal: plainest[given.decimal]}  # No cell has a decimal mark.
    options = [_options(each, given) for each in plainest.values() if each != given]
    if not options:
        return (
            "Its numbers are written in several ways, and `source.decimal` and "
            "`source.thousands` describe one. Write them alike."
        )
    which = ", whichever the file means" if len(options) > 1 else ""
    return f"To read such numbers, set {' or '.join(options)}{which}."


def _options(wanted: Notation, given: Notation) -> str:
    return " with ".join(
        f"`source.{name}: {json.dumps(value)}`"
        for name, value in wanted._asdict().items()
        if value != getattr(given, name)
    )
