"""A table as a notebook shows it."""

from html import escape

import pyarrow as pa

from shardline.formats.pictures import thumbnail
from shardline.formats.samples import column_types, sample_rows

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
        f"<tr>{''.join(_cell(shown[name][at], brief) for name, brief in row.items())}</tr>"
        for at, row in enumerate(sample_rows(shown, len(shown)))
    )
    # The classes keep MathJax from reading the text between two dollar signs as a formula.
    return (
        '<table class="dataframe tex2jax_ignore mathjax_ignore">'
        f"<caption>{escape(caption)}</caption>"
        f"<thead><tr>{head}</tr></thead><tbody>{body}</tbody></table>"
    )


def _cell(value: pa.Scalar, brief: object) -> str:
    text = escape(str(brief))
    if picture := thumbnail(value):
        return f'<td><img src="{picture}" alt="{text}"></td>'
    return f"<td>{text}</td>"
