"""Users' data as text that a terminal shows, and does not obey."""

import json
from collections.abc import Sequence
from dataclasses import asdict
from typing import Any

from rich.filesize import decimal

from shardline.cli.terminal import results
from shardline.formats.display.samples import counted, visible


def say(line: str = "", style: str | None = None) -> None:
    """Print one line, with control characters as their escapes."""
    results.print(visible(line), style=style, soft_wrap=True)


def say_heading(title: str) -> None:
    say()
    say(title, "bold")


def say_rows(rows: Sequence[dict[str, Any]]) -> None:
    for number, row in enumerate(rows, 1):
        width = max(map(len, row), default=0)
        for index, (name, value) in enumerate(row.items()):
            say(f"{'' if index else number:>4}  {name:{width}}  {literal(value)}")


def say_table(lines: Sequence[Sequence[str]], alignments: str, indent: int) -> None:
    """`alignments` has a `<` or a `>` for each column."""
    widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
    for cells in lines:
        padded = (f"{c:{a}{w}}" for c, a, w in zip(cells, alignments, widths, strict=True))
        say((" " * indent + "  ".join(padded)).rstrip())


def print_json(result: Any) -> None:
    """Print JSON values, among which a dataclass is an object."""
    print(json.dumps(result, indent=2, default=asdict), flush=True)


def literal(value: Any) -> str:
    return json.dumps(value, ensure_ascii=False)


def amount(files: int, size: int) -> str:
    return f"{counted(files, 'file')}, {decimal(size)}"
