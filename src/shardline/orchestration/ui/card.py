"""A dataset's card, as an artifact that fits the width of Prefect's page."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import islice
from typing import Any

from rich.filesize import decimal

from shardline.formats.display.markdown import block, breakable, literal, name, table
from shardline.formats.display.pictures import Thumbnail
from shardline.inspection.card import Card
from shardline.inspection.funnel import HEAD, funnel_lines
from shardline.orchestration.ui.artifacts import Artifact

SCHEMA_COLUMNS = 200
SAMPLE_COLUMNS = 20
PAGE_CHARACTERS = 70
PICTURE_CHARACTERS = 12


def dataset_card(card: Card, losing: Sequence[Card]) -> Artifact:
    """`losing` has the cards of the stages that dropped rows or set some aside on the way here."""
    sizes = [(kind, decimal(size)) for kind, size in card.bytes.items()]
    lost = sum(stage.rows_set_aside for stage in losing)
    facts = [
        ("rows", f"{card.rows:,}"),
        ("rows set aside", f"{lost:,}"),
        ("rows dropped", f"{sum(stage.rows_dropped for stage in losing):,}"),
        ("shards", f"{card.shards:,}"),
        *sizes,
    ]
    schema = [map(_name, column) for column in islice(card.schema.items(), SCHEMA_COLUMNS)]
    parts = [
        table(["split", name(card.split)], facts),
        _manifest(card.manifest),
        "### Funnel",
        table(HEAD, map(_funnel_cells, funnel_lines(card.funnel, card.split))),
        "### Schema",
        table(["column", "type"], schema),
        *_more_columns(len(card.schema) - SCHEMA_COLUMNS),
        *_histograms(card),
        *_samples("First rows", card.samples),
    ]
    for stage in losing:
        title = f"Dropped by {name(stage.stage)}: {stage.rows_dropped:,}"
        parts += _samples(title, stage.samples_dropped)
        title = f"Set aside by {name(stage.stage)}: {stage.rows_set_aside:,}"
        parts += _samples(title, stage.samples_set_aside)
    description = f"Dataset {name(card.split)}: {card.rows:,} rows, {lost:,} set aside"
    return Artifact("markdown", description, "\n\n".join(parts), comes_first=True)


def is_card_of(manifest_uri: str, data: object) -> bool:
    """Whether an earlier artifact is the card of this version."""
    return isinstance(data, str) and f"{_manifest(manifest_uri)}\n" in data


def _manifest(uri: str) -> str:
    return f"Its manifest:\n\n{block(uri)}"


def _name(text: str) -> str:
    return breakable(name(text))


def _value(value: Any) -> str:
    return (
        f"![thumbnail]({value.uri})" if isinstance(value, Thumbnail) else breakable(literal(value))
    )


def _funnel_cells(cells: Sequence[str]) -> list[str]:
    stage, source, *numbers, why = cells
    return [stage and name(stage), source and name(source), *numbers, why and _name(why)]


def _histograms(card: Card) -> Iterator[str]:
    lines = []
    for column, histogram in card.histograms.columns.items():
        title = _name(column) + (", by length" if histogram.by == "length" else "")
        for place, (label, rows, bar) in enumerate(histogram.lines(_value)):
            lines.append(["" if place else title, label, f"{rows:,}", bar])
    if lines:
        yield f"### Histograms{card.coverage}"
        yield table(["column", "values", "rows", ""], lines)


def _samples(title: str, rows: Sequence[Mapping[str, Any]]) -> Iterator[str]:
    """One table of all rows if that fits the page, and else a table for each row."""
    columns = list(dict.fromkeys(column for row in rows for column in row))
    if not (shown := columns[:SAMPLE_COLUMNS]):
        return
    yield f"### {title}"
    head = list(map(_name, shown))
    lines = [[_value(row.get(column)) for column in shown] for row in rows]
    if sum(map(_least_width, zip(head, *lines, strict=True))) <= PAGE_CHARACTERS:
        yield table(head, lines)
    else:
        for number, line in enumerate(lines, 1):
            yield table([f"row {number}", "value"], zip(head, line, strict=True))
    yield from _more_columns(len(columns) - SAMPLE_COLUMNS)


def _least_width(cells: Iterable[str]) -> int:
    """In characters, with its margins. Running text gets room for a few words a line."""

    def width(cell: str) -> int:
        words = cell.replace("\u200b", " ").split()
        return max(min(len(cell), 20), *map(len, words))

    return 2 + max(PICTURE_CHARACTERS if cell.startswith("!") else width(cell) for cell in cells)


def _more_columns(count: int) -> list[str]:
    return [f"And {count:,} more columns, which `shardline show` lists."] if count > 0 else []
