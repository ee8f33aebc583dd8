"""A metadata.jsonl, .csv or .parquet beside files, with a row for each by its `file_name`."""

import os
import posixpath
import unicodedata
from collections.abc import Collection, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pyarrow as pa

from shardline.config.source import Source
from shardline.digests import digest_of
from shardline.errors import DataError, StoreError
from shardline.sources.pieces import Piece, Row, SourceFile
from shardline.sources.readers import format_of
from shardline.sources.reading import read, survey_facts
from shardline.sources.typing.agreement import agree
from shardline.sources.typing.surveys import SURVEY, Survey
from shardline.sources.typing.text_columns import text_columns
from shardline.store.backends.bucket import Bucket, in_bucket

NAMES = ("metadata.jsonl", "metadata.csv", "metadata.parquet")
KEY = "file_name"


@dataclass(frozen=True)
class Metadata:
    """`rows` is keyed by each file's path. A file that has no row gets `blank`."""

    rows: dict[str, Row]
    blank: Row
    warnings: list[str]


def is_metadata(path: str) -> bool:
    return path.rpartition("/")[2] in NAMES


def normalised(path: str) -> str:
    """One spelling of a path. macOS saves the é in a file's name as two code points."""
    scheme, mark, rest = unicodedata.normalize("NFC", path).rpartition("://")
    return scheme + mark + posixpath.normpath(rest)


def find_metadata(
    root: Path, top: str, paths: Collection[str], listed: Collection[str] = ()
) -> list[str]:
    """The metadata files in the folders from the files' own up to `top`, or else just above it.

    In a bucket, pass the objects that were `listed`. That saves a request for each folder below
    `top`.
    """
    folders = {top}
    for folder in set(map(posixpath.dirname, () if listed else paths)):
        while folder.startswith(top) and folder not in folders:
            folders.add(folder)
            folder = posixpath.dirname(folder)
    found = sorted(filter(is_metadata, listed))
    with suppress(*[StoreError] if listed else ()):  # a mere warning must not stop a run
        found = found or _existing(sorted(folders))
    if not found and top != str(root) and not (above := posixpath.dirname(top)).endswith(":"):
        with suppress(StoreError):  # access may end at the split's folder
            found = _existing([above])
    return found


def read_metadata(root: Path, files: Sequence[SourceFile], source: Source) -> Metadata:
    pieces = [Piece((file,), format_of(file.path) or "") for file in files]
    if odd := [piece for piece in pieces if piece.format != pieces[0].format]:
        raise DataError(
            f"{pieces[0].name} and {odd[0].name} are of two formats. Write them in one."
        )
    columns = source.columns and tuple(dict.fromkeys([KEY, *source.columns]))
    own = _with(source, columns=columns, types={**source.types, KEY: "string"})
    facts = [(piece, survey_facts(root, piece, own)) for piece in pieces]
    surveys = [Survey.from_json(found[SURVEY]) for _, found in facts]
    schema = agree({"": [(p, found[SURVEY]) for p, found in facts]}, own, complete=False)[""]
    assert schema is not None
    for piece, survey in zip(pieces, surveys, strict=True):
        if len(survey.schema) and KEY not in survey.schema.names:
            raise DataError(
                f"{piece.name} has no column {KEY!r}, which gives each row's file by its path "
                "from there. Add it."
            )

    is_text = pieces[0].format == "csv"
    survey = _survey(schema, surveys if is_text else [])
    if is_text:  # another split may yet make text of a column, so cells stay as they are
        schema = pa.schema(dict.fromkeys(schema.names, pa.string()))
    common = digest_of(survey.to_facts(), is_text)

    files = tuple(files)

    def row(values: dict[str, Any]) -> Row:
        return Row(digest_of(common, repr(values)), values, survey, files, is_text)

    rows: dict[str, Row] = {}
    for piece in pieces:
        for where, path, values in _rows(root, piece, own, schema):
            if path in rows:
                raise DataError(
                    f"{where}: {path} has a row already. Keep one for each file, with a list "
                    "where it has several values."
                )
            rows[path] = row(values)
    return Metadata(rows, row({}), text_columns(facts, own))


def _with(source: Source, **options: Any) -> Source:
    given = {name: getattr(source, name) for name in source.model_fields_set}
    return Source.model_validate(given | {"file_column": None} | options)


def _survey(schema: pa.Schema, of_cells: list[Survey]) -> Survey:
    cells: dict[str, list[str]] = {}
    for survey in of_cells:
        for name, kinds in survey.cells.items():
            cells[name] = sorted({*kinds, *cells.get(name, ())})
    types = {f.name: pa.null() if f.name in cells else f.type for f in schema if f.name != KEY}
    return Survey(pa.schema(types), cells)


def _rows(
    root: Path, piece: Piece, source: Source, schema: pa.Schema
) -> Iterator[tuple[str, str, dict[str, Any]]]:
    """Where each row stands, the path of its file, and its other values."""
    folder, project = posixpath.dirname(piece.name), f"{normalised(str(root))}/"
    rows = (row for table in read(root, piece, source, schema) for row in table.to_pylist())
    for number, values in enumerate(rows, 1):
        where = f"{piece.name}, row {number:,}"
        if not (given := values.pop(KEY, None)):
            raise DataError(f"{where}: {KEY!r} is empty. Name the row's file, or remove the row.")
        path = normalised(posixpath.join(folder, given.replace("\\", "/")))
        yield where, path.removeprefix(project), values


def _existing(folders: list[str]) -> list[str]:
    paths = [f"{folder}/{name}" for folder in folders for name in NAMES]
    if not in_bucket(paths[0]):
        return list(filter(os.path.isfile, paths))
    found = Bucket.split(paths[0])[0].find([Bucket.split(path)[1] for path in paths])
    return [path for path, one in zip(paths, found, strict=True) if one]
