"""A row for each sample and a column for each extension, typed as JSON's values are."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from itertools import islice
from pathlib import Path
from typing import Any

import pyarrow as pa

from shardline.config.source import Source
from shardline.errors import DataError
from shardline.formats.schema import is_bytes
from shardline.sources.opening import open_stream
from shardline.sources.pieces import Piece
from shardline.sources.readers.casts import keeps_text
from shardline.sources.readers.json.columns import Types, learn, tabulate
from shardline.sources.readers.json.parsing import DECODER, explain
from shardline.sources.readers.json.rows import BATCH_ROWS, Row
from shardline.sources.readers.text import excerpt
from shardline.sources.readers.typed import BATCH_BYTES
from shardline.sources.readers.webdataset.members import members
from shardline.sources.readers.webdataset.samples import Sample, samples
from shardline.sources.typing.surveys import Survey

KEY = "__key__"

_PARSERS: dict[str, Callable[[str], Any]] = {
    **dict.fromkeys(("txt", "text", "transcript"), str),
    **dict.fromkeys(("cls", "cls2", "index", "inx", "id"), int),
    **dict.fromkeys(("json", "jsn"), DECODER.decode),
}


def survey(root: Path, piece: Piece, source: Source) -> Survey:
    types: Types = {}
    for batch in islice(_batches(root, piece, source), piece.blocks_to_survey):
        types = learn(batch.error, batch.rows, types, source)
    return Survey(pa.schema(types), sparse=True)


def read(root: Path, piece: Piece, source: Source, schema: pa.Schema) -> Iterator[pa.Table]:
    for batch in _batches(root, piece, source):
        yield tabulate(batch.error, batch.rows, schema, source)


@dataclass
class _Batch:
    """Decoded samples. A row's `line` is its place here, and `declared` are `source.types`."""

    name: str
    encoding: str | None
    declared: Types
    rows: list[Row] = field(default_factory=list)
    size: int = 0

    def add(self, sample: Sample) -> None:
        self.rows.append(row := Row(len(self.rows), {KEY: sample.key}))
        for column, content in sample.contents.items():
            self.size += len(content)
            try:
                row.values[column] = self._decoded(column, content)
            except (ValueError, RecursionError) as error:
                raise self.error(row.line, _explain(column, content, error)) from None

    def error(self, place: int, problem: str) -> DataError:
        return DataError(f"{self.name}, sample {self.rows[place].values[KEY]!r}: {problem}")

    def _decoded(self, column: str, content: bytes) -> Any:
        parse = _PARSERS.get(column.rpartition(".")[2])
        if (kind := self.declared.get(column)) is not None:
            if is_bytes(kind):
                return content
            parse = DECODER.decode if pa.types.is_list(kind) else parse
            if keeps_text(kind):
                parse = str
            elif parse in (None, int, str):
                parse = str.strip  # The conversion to the declared type parses it.
        return parse(content.decode(self.encoding or "utf-8-sig")) if parse else content


def _batches(root: Path, piece: Piece, source: Source) -> Iterator[_Batch]:
    settings = piece.name, source.encoding, source.declared_types()
    batch = _Batch(*settings)
    with open_stream(root, piece.files[0]) as stream:
        for sample in samples(piece.name, members(stream), source):
            batch.add(sample)
            if len(batch.rows) == BATCH_ROWS or batch.size >= BATCH_BYTES:
                yield batch
                batch = _Batch(*settings)
    if batch.rows:
        yield batch


def _explain(column: str, content: bytes, error: Exception) -> str:
    member = f"its .{column} member"
    if isinstance(error, UnicodeError):
        return (
            f"{member} is not text in this encoding. Set `source.encoding`, or declare the column "
            "as binary under `source.types`."
        )
    hint = "Mend it, or declare the column as string under `source.types`."
    if _PARSERS.get(column.rpartition(".")[2]) is int:
        return f"{member} holds {excerpt(content)}, which is not an integer. {hint}"
    return f"in {member}, {explain(error, hint)}"
