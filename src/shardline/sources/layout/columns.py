"""A reader's survey and rows, with the columns that its files' places add."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import pyarrow as pa

from shardline.config.source import Source
from shardline.errors import DataError
from shardline.formats.schema import CAST_ERRORS
from shardline.sources.layout.partitions import kind_of
from shardline.sources.pieces import Piece, Place, Row, SourceFile
from shardline.sources.readers import MEDIA, Reader
from shardline.sources.readers.casts import TYPE_HINT, cast_exactly, first_failure
from shardline.sources.readers.text import excerpt
from shardline.sources.typing.surveys import Survey


class Placed:
    """Wraps a reader, for a piece that is one table or has a row for each file."""

    def __init__(self, reader: Reader) -> None:
        self._reader = reader

    def survey(self, root: Path, piece: Piece, source: Source) -> Survey:
        own = self._reader.survey(root, piece, source)
        files, replaced, declared = _described(piece), _replaced(piece), source.declared_types()
        types = {f.name: pa.null() if f.name in replaced else f.type for f in own.schema}
        cells = dict(own.cells)
        if row := _place(files[0]).row:
            types |= {field.name: field.type for field in row.survey.schema}
            cells |= row.survey.cells
        for name, texts in _folders(files).items():
            kind = types[name] = declared.get(name, types.get(name, pa.null()))
            if kind == pa.null():
                kinds = {kind_of(text).value for text in set(texts) if text is not None}
                cells[name] = sorted(kinds.union(cells.get(name, ())))
        if column := source.file_column:
            if column in types:
                raise DataError(
                    f"{piece.name} has a column {column!r} already. Give `source.file_column` "
                    "another name."
                )
            types[column] = declared.get(column, pa.string())
        return replace(own, schema=pa.schema(types), cells=cells)

    def read(
        self, root: Path, piece: Piece, source: Source, schema: pa.Schema
    ) -> Iterator[pa.Table]:
        files, replaced = _described(piece), _replaced(piece)
        given = _from_rows(files, source, schema)
        if column := source.file_column:
            given[column] = _typed(files, [file.path for file in files], schema.field(column))
        folders = {
            name: _typed(files, texts, schema.field(name))
            for name, texts in _folders(files).items()
        }
        # A reader gives nulls for a column that its file lacks, and so tells the number of rows.
        asked = pa.schema((f.name, pa.string()) if f.name in replaced else f for f in schema)
        for table in self._reader.read(root, piece, source, asked):
            rows = None if piece.format in MEDIA else len(table)
            own = {name: table[name] for name in schema.names if name not in replaced}
            own |= {name: _spread(values, rows) for name, values in given.items()}
            for name, values in folders.items():
                wanted = _spread(values, rows)
                if name in own:
                    _check_same(files, name, own[name], wanted)
                own[name] = wanted
            yield pa.table(own, schema=schema)


def _described(piece: Piece) -> Sequence[SourceFile]:
    return piece.files if piece.format in MEDIA else piece.files[:1]


def _place(file: SourceFile) -> Place:
    return file.place or Place()


def _replaced(piece: Piece) -> set[str]:
    """The reader's `label` and `path` columns, if a folder or the metadata gives them instead."""
    if piece.format not in MEDIA:
        return set()
    place = _place(piece.files[0])  # such files all have the same columns
    names = {*dict(place.folders), *(place.row.survey.schema.names if place.row else ())}
    if (content := MEDIA[piece.format]) in names:
        raise DataError(
            f"{piece.name}: its metadata or a folder gives the column {content!r}, which is for "
            "the files' bytes. Rename that column."
        )
    return names & {"label", "path"}


def _folders(files: Sequence[SourceFile]) -> dict[str, list[str | None]]:
    each = [dict(_place(file).folders) for file in files]
    return {name: [folders[name] for folders in each] for name in each[0]}


def _from_rows(
    files: Sequence[SourceFile], source: Source, schema: pa.Schema
) -> dict[str, pa.Array]:
    rows: list[Row] = [row for file in files if (row := _place(file).row)]
    columns = {}
    for own in rows[0].survey.schema if rows else ():
        values, field = [row.values.get(own.name) for row in rows], schema.field(own.name)
        if rows[0].is_text:
            columns[own.name] = _typed(files, values, field, spelled_as=source)
        else:
            columns[own.name] = _typed(files, values, field, own.type)
    return columns


def _typed(
    files: Sequence[SourceFile],
    values: list[Any],
    field: pa.Field,
    kind: pa.DataType = pa.string(),  # noqa: B008
    spelled_as: Source | None = None,
) -> pa.Array:
    """One value for each file, cast from `kind` to the field's type."""
    from shardline.sources.readers.csv.cells import Spelling, convert  # slow to import

    def first(count: int) -> pa.Array:
        array = pa.array(values[:count], kind)
        if spelled_as:
            return convert(array, field.type, Spelling.of(spelled_as, field.name))
        return cast_exactly(array, field.type)

    try:
        return first(len(values))
    except UnicodeEncodeError as error:
        raise DataError(f"the name {error.object!a} is not UTF-8. Rename it.") from None
    except CAST_ERRORS:
        at = first_failure(len(values), first)
        raise DataError(
            f"{files[at].path} gets {excerpt(values[at])} in column {field.name!r} from its "
            f"folder or metadata, which cannot be read as {field.type}. {TYPE_HINT}"
        ) from None


def _spread(values: pa.Array, rows: int | None) -> pa.Array:
    """Repeat a file's one value for all its `rows`. If `rows` is None, each file is one row."""
    return values if rows is None else pa.repeat(values[0], rows)


def _check_same(
    files: Sequence[SourceFile], name: str, held: pa.Array | pa.ChunkedArray, wanted: pa.Array
) -> None:
    """Some writers store a folder's column in the file too. The two must agree, or it is blank."""
    import pyarrow.compute as pc  # slow to import, and a plan reads nothing

    if held.null_count == len(held):
        return
    differs = pc.and_(pc.is_valid(held), pc.not_equal(held, wanted).fill_null(True))
    for at in pc.indices_nonzero(differs).to_pylist():
        if (value := held[at].as_py()) != "" and value == value:  # nor does NaN differ from NaN
            raise DataError(
                f"{files[min(at, len(files) - 1)].path} has {excerpt(value)} in column {name!r}, "
                f"and its folder says {excerpt(wanted[at].as_py())}. Move the file to where it "
                "belongs, or set `source.partitions: false` to take its own values."
            )
