"""From the user's files to Arrow tables, with no value changed on the way.

`discover` lists a split's pieces. `survey` finds what each piece's columns could be typed as,
`agree` settles one type per column for the whole source, and `read` streams a piece under it.
Under `cuts: content`, `scan` first cuts a large file into spans, each a piece of its own,
and `in_series` makes one piece of many small files.
"""

from shardline.sources.finding.declared import DeclaredFile, resolve_declared
from shardline.sources.finding.discovery import Discovered, discover
from shardline.sources.finding.oversights import empty_files, passed_over
from shardline.sources.hub import pinned, read_hub
from shardline.sources.pieces import Piece, SourceFile, Span
from shardline.sources.readers import check_options
from shardline.sources.readers.typed import as_declared
from shardline.sources.reading import can_be_cut, read, reader_settings, scan, survey, survey_facts
from shardline.sources.series import Series, in_series, many_small_files
from shardline.sources.typing.agreement import agree, own_schema
from shardline.sources.typing.surveys import ROWS, SURVEY, Survey
from shardline.sources.typing.text_columns import text_columns

__all__ = [
    "ROWS",
    "SURVEY",
    "DeclaredFile",
    "Discovered",
    "Piece",
    "Series",
    "SourceFile",
    "Span",
    "Survey",
    "agree",
    "as_declared",
    "can_be_cut",
    "check_options",
    "discover",
    "empty_files",
    "in_series",
    "many_small_files",
    "own_schema",
    "passed_over",
    "pinned",
    "read",
    "read_hub",
    "reader_settings",
    "resolve_declared",
    "scan",
    "survey",
    "survey_facts",
    "text_columns",
]
