"""One type for each column, across all files and splits."""

from collections.abc import Mapping, Sequence
from typing import Any

import pyarrow as pa

from shardline.config.source import Source
from shardline.errors import DataError
from shardline.formats.schema import is_list, is_text, unify
from shardline.sources.pieces import Piece
from shardline.sources.readers import READERS
from shardline.sources.typing.cell_kinds import lossless_type
from shardline.sources.typing.surveys import Survey

# Distinct surveys, each with the name of the first piece that gave it.
_Named = list[tuple[str, Survey]]


def agree(
    surveys: Mapping[str, Sequence[tuple[Piece, Any]]], source: Source, *, complete: bool = True
) -> dict[str, pa.Schema | None]:
    """The schema to read each split under, or None for a split with no survey.

    A split gets its own columns, and a column has the same type in every split. Pass
    `complete=False` if some pieces are not surveyed: a column may then be yet to come.
    """
    splits = {split: _distinct(pieces) for split, pieces in surveys.items()}
    for named in splits.values():
        _check_same_columns(named)
    types = _types([entry for named in splits.values() for entry in named])
    if complete:
        pieces = [piece for own in surveys.values() for piece, _ in own]
        _check_names_taken(source, types, pieces)
        _check_present(source, types, pieces)
    return {
        split: _schema(named, types, source) if named else None for split, named in splits.items()
    }


def own_schema(survey: Survey, source: Source) -> pa.Schema:
    """What `agree` gives for a piece on its own."""
    named = [("", survey)]
    return _schema(named, _types(named), source)


def _distinct(pieces: Sequence[tuple[Piece, Any]]) -> _Named:
    first: dict[str, tuple[Piece, Any]] = {}
    for piece, value in pieces:
        first.setdefault(repr(value), (piece, value))
    return [(piece.name, Survey.from_json(value)) for piece, value in first.values()]


def _schema(named: _Named, types: Mapping[str, pa.DataType], source: Source) -> pa.Schema:
    seen = dict.fromkeys(name for _, survey in named for name in survey.schema.names)
    return pa.schema({name: types[name] for name in source.columns or seen if name in seen})


def _types(named: _Named) -> dict[str, pa.DataType]:
    typed: dict[str, dict[pa.DataType, str]] = {}
    cells: dict[str, dict[str, str]] = {}
    lists = {
        f.name for _, s in named for f in s.schema if is_list(f.type) and f.name not in s.singles
    }
    for file, survey in named:
        scalars = set(survey.singles) - lists
        for field in survey.schema:
            kind = field.type.value_type if field.name in scalars else field.type
            typed.setdefault(field.name, {}).setdefault(kind, file)
        for column, kinds in survey.cells.items():
            cells[column] = dict.fromkeys(kinds, file) | cells.get(column, {})
    return {column: _type(column, typed[column], cells.get(column)) for column in typed}


def _type(column: str, typed: dict[pa.DataType, str], cells: dict[str, str] | None) -> pa.DataType:
    """Settle a column from the types and the kinds of cell seen, each with a file that has it."""
    # Cells can always be read as text, so they have no say where another file holds text.
    if cells and not any(map(is_text, typed)):
        typed = typed | {lossless_type(cells.keys()): cells[max(cells)]}
    agreed, origin = pa.null(), ""
    for kind, file in typed.items():
        try:
            wider = unify([pa.schema({column: agreed}), pa.schema({column: kind})]).field(0).type
        except DataError:
            raise DataError(
                f"column {column!r} is {agreed} in {origin} and {kind} in {file}. Declare one "
                "type for it under `source.types`, or leave it out with `source.columns`. If a "
                "word such as n/a stands for no value, list it under `source.null_values`."
            ) from None
        if wider != agreed:
            agreed, origin = wider, file
    return pa.string() if cells is not None and agreed == pa.null() else agreed


def _check_same_columns(named: _Named) -> None:
    holders = {name: file for file, survey in reversed(named) for name in survey.schema.names}
    for file, survey in named:
        if not survey.sparse and (missing := holders.keys() - survey.schema.names):
            column = min(missing)
            raise DataError(
                f"{holders[column]} has the column {column!r} and {file} does not. The files of "
                "a split need the same columns. Select the shared ones with `source.columns`."
            )


def _check_names_taken(
    source: Source, types: Mapping[str, pa.DataType], pieces: list[Piece]
) -> None:
    """Refuse `names` if the JSON rows are objects, which is known only after the survey."""
    takers = {piece.format for piece in pieces if "names" in READERS[piece.format].options}
    unused = [name for name in source.names or () if source.selects(name) and name not in types]
    if unused and types and takers and takers <= {"json", "jsonl"}:
        raise DataError(
            f"`source.names` has {unused[0]!r}, but the JSON rows are objects, which keep their "
            "own keys. Remove it, and rename columns in a stage."
        )


def _check_present(source: Source, types: Mapping[str, pa.DataType], pieces: list[Piece]) -> None:
    with_nulls = source.null_values if isinstance(source.null_values, dict) else ()
    named = {"columns": source.columns or (), "types": source.types, "null_values": with_nulls}
    for option, columns in named.items():
        for column in columns:
            if column not in types:
                others = "" if source.columns else f" They have {', '.join(map(repr, types))}."
                raise DataError(
                    f"`source.{option}` names the column {column!r}, which none of the files "
                    f"has.{others} {_remedy(column, source, pieces)}"
                )


def _remedy(column: str, source: Source, pieces: list[Piece]) -> str:
    folders = (f"/{file.path}".rpartition("/")[0] for piece in pieces for file in piece.files)
    if any(f"/{column}=" in folder for folder in folders):
        return "To take it from the folders' names, set `source.partitions: true`."
    if not source.metadata and any(piece.format == "images" for piece in pieces):
        return "Check its spelling. If it is in a file of metadata, set `source.metadata: true`."
    return "Check its spelling."
