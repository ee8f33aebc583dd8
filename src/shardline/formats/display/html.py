"""A table as a notebook shows it."""

from html import escape

import pyarrow as pa

from shardline.formats.display.pictures import Thumbnail
from shardline.formats.display.samples import column_types, sample_rows

MAX_COLUMNS = 50


def html_table(table: pa.Table, caption: str) -> str:
    """Every row of `table`, with long values cut short and pictures as thumbnails."""
    shown = table.select(range(min(table.num_columns, MAX_COLUMNS)))
    if hidden := table.num_columns - shown.num_columns:
        caption += f" ({hidden:,} columns are not shown)"
    head = "".join(
        f"<th>{escape(name)}<br><small>{escape(kind)}</small></th>"
        for name, kind in column_types(shown.schema).items()
    )
    body = "".join(
        f"<tr>{''.join(map(_cell, row.values()))}</tr>"
        for row in sample_rows(shown, len(shown), pictures=True)
    )
    # The classes keep MathJax from reading the text between two dollar signs as a formula.
    return (
        '<table class="dataframe tex2jax_ignore mathjax_ignore">'
        f"<caption>{escape(caption)}</caption>"
        f"<thead><tr>{head}</tr></thead><tbody>{body}</tbody></table>"
    )


def _cell(value: object) -> str:
    if isinstance(value, Thumbnail):
        return f'<td><img src="{value.uri}" alt="thumbnail"></td>'
    return f"<td>{escape(str(value))}</td>"
