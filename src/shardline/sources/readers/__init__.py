"""The table of formats. Each has a module with `survey` and `read`, imported on first use."""

import re
from collections.abc import Iterator, Set
from importlib import import_module
from pathlib import Path
from typing import NamedTuple, Protocol, cast

import pyarrow as pa

from shardline.config.source import Source
from shardline.errors import ConfigError
from shardline.sources.pieces import COMPRESSIONS, Piece, Span, extension_of
from shardline.sources.typing.surveys import Survey


class Reader(Protocol):
    def survey(self, root: Path, piece: Piece, source: Source) -> Survey: ...

    def read(
        self, root: Path, piece: Piece, source: Source, schema: pa.Schema
    ) -> Iterator[pa.Table]: ...


class Scanner(Protocol):
    def scan(self, root: Path, piece: Piece, source: Source) -> Iterator[Span]: ...


class Entry(NamedTuple):
    """A format's reader, its extensions, and the options that it takes besides the common ones."""

    module: str
    extensions: tuple[str, ...]
    options: tuple[str, ...] = ()


_CELLS = ("null_values", "decimal", "thousands")
_DELIMITED = ("encoding", "skip_rows", "delimiter", "quotes", "names", *_CELLS)
_JSON = ("encoding", "null_values", "names")
_PICTURES = "jpg jpeg jpe jfif png gif bmp webp tif tiff avif heic heif jp2 jxl pbm pgm ppm pnm tga"
_SOUNDS = "wav wave flac mp3 ogg oga opus aif aiff m4a aac"

READERS = {
    "csv": Entry("csv.reader", (".csv",), _DELIMITED),
    "tsv": Entry("csv.reader", (".tsv", ".tab"), _DELIMITED),
    "json": Entry("json.reader", (".json",), (*_JSON, "rows_key")),
    "jsonl": Entry("json.reader", (".jsonl", ".ndjson"), _JSON),
    "text": Entry("lines", (".txt",), ("encoding", "skip_rows", "row_per")),
    "parquet": Entry("parquet", (".parquet", ".pq")),
    "arrow": Entry("arrow", (".arrow", ".arrows", ".feather", ".ipc")),
    "tfrecord": Entry("tfrecord", (".tfrecord", ".tfrecords", ".tfrec"), ("features",)),
    "numpy": Entry("numpy", (".npy", ".npz"), ("names",)),
    "webdataset": Entry("webdataset.reader", (".tar", ".tgz"), ("encoding", "null_values")),
    "images": Entry("media", tuple(f".{name}" for name in _PICTURES.split())),
    "audio": Entry("media", tuple(f".{name}" for name in _SOUNDS.split())),
    "files": Entry("media", ()),
}
MEDIA = {"images": "image", "audio": "audio", "files": "bytes"}
"""The formats in which each file is one row, with the column that holds its bytes."""
_BY_PLACE = {"partitions": [*READERS], "file_column": [*READERS], "metadata": [*MEDIA]}
_FORMATS = {extension: key for key, entry in READERS.items() for extension in entry.extensions}
_ARCHIVE = re.compile(r"\.(bz2|xz|tgz|tar(\.(gz|gzip|zstd?))?)$", re.IGNORECASE)


def format_of(name: str) -> str | None:
    """The format that a file's extension stands for, past its compression."""
    if (extension := extension_of(name)) in _FORMATS or extension not in COMPRESSIONS:
        return _FORMATS.get(extension)
    format = _FORMATS.get(extension_of(name.rpartition(".")[0]))
    return None if format in MEDIA and is_archive(name) else format


def is_archive(name: str) -> bool:
    """Whether a stray file of this name stays unread, as it did when older stores were built."""
    return _ARCHIVE.search(name) is not None


def reader_for(format: str) -> Reader:
    return cast(Reader, import_module(f"{__name__}.{READERS[format].module}"))


def check_options(source: Source, formats: Set[str]) -> None:
    """Refuse an option that would have no effect on a source of these formats."""
    for option in source.model_dump(exclude_defaults=True, exclude={"splits"}):
        takers = [key for key, entry in READERS.items() if option in entry.options]
        if option in _BY_PLACE:
            takers = _BY_PLACE[option]
        elif option == "null_values" and source.partitions:
            continue
        if takers and formats.isdisjoint(takers):
            kinds = ", ".join(takers).replace("files", "other")
            raise ConfigError(
                f"`source.{option}` is for {kinds} files, and this source has none. Remove it."
            )
