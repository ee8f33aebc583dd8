"""TFRecord files of `tf.train.Example`, typed by their description or else by what they hold."""

import json
from collections.abc import Iterator
from dataclasses import replace
from itertools import islice
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from shardline.config.source import Source
from shardline.errors import DataError
from shardline.formats.schema import is_list
from shardline.formats.tfrecord import read_tfrecord
from shardline.formats.tfrecord.features import described_schema
from shardline.sources.opening import open_stream
from shardline.sources.pieces import Piece
from shardline.sources.readers.typed import conformed, survey_of
from shardline.sources.typing.surveys import Survey


def survey(root: Path, piece: Piece, source: Source) -> Survey:
    if (description := _description(root, piece)) is not None:
        return survey_of(piece.name, described_schema(description, piece.files[1].path), source)
    schema, plural = pa.schema([]), set(source.types)
    for table in islice(_tables(root, piece), piece.blocks_to_survey):
        schema = table.schema
        plural.update(name for name in schema.names if _first_plural(table[name]) is not None)
    found = survey_of(piece.name, schema, source, sparse=True)
    singles = [f.name for f in found.schema if is_list(f.type) and f.name not in plural]
    return replace(found, singles=singles)


def read(root: Path, piece: Piece, source: Source, schema: pa.Schema) -> Iterator[pa.Table]:
    return conformed(piece.name, _unwrapped(piece.name, _tables(root, piece), schema), schema)


def _tables(root: Path, piece: Piece) -> Iterator[pa.Table]:
    with open_stream(root, piece.files[0]) as stream:
        yield from read_tfrecord(stream, piece.name, _description(root, piece))


def _description(root: Path, piece: Piece) -> dict[str, Any] | None:
    if len(piece.files) == 1:
        return None
    _, file = piece.files
    with open_stream(root, file) as stream:
        try:
            return dict(json.load(stream))
        except (ValueError, TypeError):
            raise DataError(
                f"{file.path} is not a JSON object. Point `source.features` at the description "
                "that was exported with the records."
            ) from None


def _unwrapped(name: str, tables: Iterator[pa.Table], schema: pa.Schema) -> Iterator[pa.Table]:
    """The tables, with the one value in place of its list wherever `schema` has a scalar."""
    scalars = {field.name for field in schema if not is_list(field.type)}
    done = 0
    for table in tables:
        columns = table.columns
        for index, field in enumerate(table.schema):
            if field.name in scalars and is_list(field.type):
                if (row := _first_plural(table[index])) is not None:
                    raise DataError(
                        f"{name}, record {done + row + 1:,}: feature {field.name!r} has "
                        f"{len(table[index][row])} values, not one. Declare it as list<...> "
                        "under `source.types`."
                    )
                columns[index] = pc.list_element(table[index], 0)
        yield pa.table(columns, table.schema.names) if columns else table
        done += len(table)


def _first_plural(column: pa.ChunkedArray) -> int | None:
    """The first row that has the feature, with no value or with several."""
    if not is_list(column.type):
        return None
    row = pc.index(pc.not_equal(pc.list_value_length(column), 1), True).as_py()
    return row if row >= 0 else None
