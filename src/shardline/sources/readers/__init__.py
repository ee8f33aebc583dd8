"""The table of formats. Each has a module with `survey` and `read`, imported on first use."""

from collections.abc import Iterator
from importlib import import_module
from pathlib import Path, PurePath
from typing import NamedTuple, Protocol, cast

import pyarrow as pa

from shardline.config.source import Source
from shardline.sources.pieces import COMPRESSIONS, Piece
from shardline.sources.surveys import Survey


class Reader(Protocol):
    def survey(self, root: Path, piece: Piece, source: Source) -> Survey: ...

    def read(
        self, root: Path, piece: Piece, source: Source, schema: pa.Schema
    ) -> Iterator[pa.Table]: ...


class Entry(NamedTuple):
    module: str
    extensions: tuple[str, ...]


READERS = {
    "csv": Entry("csv", (".csv",)),
    "tsv": Entry("csv", (".tsv", ".tab")),
    "json": Entry("json", (".json",)),
    "jsonl": Entry("json", (".jsonl", ".ndjson")),
    "parquet": Entry("parquet", (".parquet", ".pq")),
}


def format_of(name: str) -> str | None:
    """The format that a file's extension stands for, looking past that of its compression."""
    path = PurePath(name.lower())
    extension = PurePath(path.stem).suffix if path.suffix in COMPRESSIONS else path.suffix
    return next((key for key, entry in READERS.items() if extension in entry.extensions), None)


def reader_for(format: str) -> Reader:
    return cast(Reader, import_module(f"{__name__}.{READERS[format].module}"))
