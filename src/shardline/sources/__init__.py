"""From the user's files to Arrow tables, with no value changed on the way.

`discover` lists a split's pieces. `survey` finds what each piece's columns could be typed as,
`agree` settles one type per column for the whole source, and `read` streams a piece under it.
"""

from shardline.sources.finding.declared import DeclaredFile, resolve_declared
from shardline.sources.finding.discovery import Discovered, discover
from shardline.sources.finding.oversights import empty_files, passed_over
from shardline.sources.hub import pinned, read_hub
from shardline.sources.pieces import Piece, SourceFile
from shardline.sources.readers import check_options
from shardline.sources.readers.typed import as_declared
from shardline.sources.reading import read, reader_settings, survey, survey_facts
from shardline.sources.typing.agreement import agree
from shardline.sources.typing.surveys import SURVEY
from shardline.sources.typing.text_columns import text_columns

__all__ = [
    "SURVEY",
    "DeclaredFile",
    "Discovered",
    "Piece",
    "SourceFile",
    "agree",
    "as_declared",
    "check_options",
    "discover",
    "empty_files",
    "passed_over",
    "pinned",
    "read",
    "read_hub",
    "reader_settings",
    "resolve_declared",
    "survey",
    "survey_facts",
    "text_columns",
]
