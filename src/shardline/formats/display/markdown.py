"""Markdown in which a user's text is never taken for markup.

Such text goes into code spans. Backslash escapes would not do, since Prefect's UI still makes links
of addresses.
"""

import json
import re
from collections.abc import Iterable, Sequence
from typing import Any

from shardline.formats.display.samples import is_readable

LONGEST_WORD = 32


def literal(value: Any) -> str:
    """A JSON value, for a table's cell."""
    return _code(json.dumps(value, ensure_ascii=False))


def name(text: str) -> str:
    """A text without quotes around it, for a table's cell."""
    return _code(json.dumps(text, ensure_ascii=False)[1:-1])


def breakable(span: str) -> str:
    """A span from `literal` or `name`, in which a browser may break a long word, such as a URL."""
    return re.sub(rf"[^\s`]{{{LONGEST_WORD}}}(?<!\\)(?=[^\s`]{{4}})", "\\g<0>\u200b", span)


def block(text: str) -> str:
    """A line that is copied as it is, and that scrolls if it is long."""
    return "    " + json.dumps(text, ensure_ascii=False)[1:-1]


def table(head: Sequence[str], rows: Iterable[Iterable[str]]) -> str:
    """A table, from cells that are Markdown already."""
    return "\n".join(f"| {' | '.join(cells)} |" for cells in (head, ["---"] * len(head), *rows))


def _code(text: str) -> str:
    """JSON has doubled each backslash of `text`, so none can undo the escape of a pipe."""
    visible = "".join(c if is_readable(c) else json.dumps(c)[1:-1] for c in text)
    fence = "`" * (1 + max(map(len, re.findall("`+", visible)), default=0))
    return f"{fence} {visible} {fence}".replace("|", "\\|")
