"""JSON Lines and JSON arrays of objects. The content decides which it is."""

from collections.abc import Iterator
from itertools import islice
from pathlib import Path

import pyarrow as pa

from shardline.config.source import Source
from shardline.formats.schema import CAST_ERRORS
from shardline.sources.pieces import Piece, Span
from shardline.sources.readers.casts import cast_exactly
from shardline.sources.readers.json.columns import Types, learn, tabulate
from shardline.sources.readers.json.fast import has_objects, parse_lines
from shardline.sources.readers.json.nulls import numbers_among, with_null_strings
from shardline.sources.readers.json.rows import blocks, has_object_per_line
from shardline.sources.readers.line_ends import line_ends
from shardline.sources.readers.spans import text_spans
from shardline.sources.readers.text import open_text
from shardline.sources.typing.surveys import Survey


def survey(root: Path, piece: Piece, source: Source) -> Survey:
    types: Types = {}
    with open_text(root, piece, source.encoding) as window:
        found = blocks(window, piece, source.names)
        for text, batches in islice(found, piece.blocks_to_survey):
            if types and _fits(text, types, source):
                continue
            # The first rows mostly show what the rest is like.
            types = learn(window.error, next(batches, []), types, source)
            if not _fits(text, types, source):
                for rows in batches:
                    types = learn(window.error, rows, types, source)
    return Survey(pa.schema(types), sparse=True)


def scan(root: Path, piece: Piece, source: Source) -> Iterator[Span]:
    with open_text(root, piece, source.encoding) as window:
        if has_object_per_line(window):
            yield from text_spans(root, piece, window, line_ends, ",")


def read(root: Path, piece: Piece, source: Source, schema: pa.Schema) -> Iterator[pa.Table]:
    with open_text(root, piece, source.encoding) as window:
        for text, batches in blocks(window, piece, source.names):
            if (table := _read_fast(text, schema, source)) is not None:
                yield table
                continue
            for rows in batches:
                yield tabulate(window.error, rows, schema, source)


def _fits(text: str, types: Types, source: Source) -> bool:
    # Once all selected columns are known, and none could gain a member, no other key matters.
    closed = types.keys() == set(source.columns or ()) and not any(map(has_objects, types.values()))
    return bool(types) and parse_lines(text, pa.schema(types), other_keys=closed) is not None


def _read_fast(text: str, schema: pa.Schema, source: Source) -> pa.Table | None:
    nulls = {name: source.null_values_of(name) for name in schema.names}
    if any(map(numbers_among, nulls.values())):
        return None
    table = parse_lines(text, schema, other_keys=True)
    if table is None:
        return None
    parsed = [with_null_strings(table[name].combine_chunks(), nulls[name]) for name in nulls]
    try:
        columns = list(map(cast_exactly, parsed, schema.types))
    except CAST_ERRORS:
        return None
    return pa.table(columns, schema=schema)
