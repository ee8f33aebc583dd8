"""The two passes over a piece. Neither finishes unless the piece still has its digest."""

from collections.abc import Generator, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, cast

import pyarrow as pa

from shardline.config.source import Source
from shardline.digests import digest_stream, new_fast_hash
from shardline.errors import DataError
from shardline.sources import pieces
from shardline.sources.finding.digest_cache import Stamp, content_digests
from shardline.sources.layout.columns import Placed
from shardline.sources.opening import open_span
from shardline.sources.pieces import Piece, Span
from shardline.sources.readers import MEDIA, Reader, Scanner, reader_for
from shardline.sources.typing.surveys import SURVEY, Sink
from shardline.store.backends.bucket import ChangedError

# Raise this whenever the same file and settings could give other rows or another survey.
READER_VERSION = 3


def reader_settings(source: Source) -> dict[str, Any]:
    """All that decides a piece's survey and rows, besides its digest and the agreed schema."""
    options = source.model_dump(
        mode="json", exclude_defaults=True, exclude={"splits", "format", "features", "shard_rows"}
    )
    for option in ("partitions", "metadata"):  # where that changes rows, it changes their places
        if options.get(option) is False:
            del options[option]
    return {"reader": READER_VERSION, **options}


def survey(root: Path, piece: Piece, source: Source) -> Any:
    """What the piece's columns could be typed as: a JSON value for `agree`."""
    return survey_facts(root, piece, source)[SURVEY]


def can_be_cut(piece: Piece, source: Source) -> bool:
    """Whether a file is worth a `scan`. Parquet is mostly compressed inside."""
    file = piece.files[0]
    if source.cuts != "content" or piece.only_start or file.compression:
        return False
    packing = {"csv": 1, "tsv": 1, "jsonl": 1, "parquet": 8}.get(piece.format, 0)
    return file.size * packing > pieces.SPAN_BYTES


def scan(root: Path, piece: Piece, source: Source) -> list[Span]:
    """The spans of a large file, which tasks can read side by side. Empty if it must stay whole."""
    with unchanged(root, piece, source):
        spans = list(cast(Scanner, reader_for(piece.format)).scan(root, piece, source))
    return spans if len(spans) > 1 else []


def survey_facts(
    root: Path, piece: Piece, source: Source, sink: Sink | None = None
) -> dict[str, Any]:
    """The survey under `SURVEY`, beside what `text_columns` needs.

    `sink` may be given some or all of the rows, under the types that they have on their own.
    """
    with unchanged(root, piece, source):
        if sink and piece.format in ("csv", "tsv") and not piece.files[0].place:
            from shardline.sources.readers.csv import reader

            return reader.survey(root, piece, source, sink).to_facts()
        return _reader(piece).survey(root, piece, source).to_facts()


def read(
    root: Path, piece: Piece, source: Source, schema: pa.Schema
) -> Generator[pa.Table, None, None]:
    """The piece's rows under `schema`, a few megabytes at a time. No table is empty.

    Keep nothing until the iterator ends: only then is it known that the file did not change.
    """
    with unchanged(root, piece, source):
        yield from filter(len, _reader(piece).read(root, piece, source, schema))


def _reader(piece: Piece) -> Reader:
    """An empty file gets no columns from its place, since they would come before all others."""
    reader, file = reader_for(piece.format), piece.files[0]
    return Placed(reader) if file.place and (file.size or piece.format in MEDIA) else reader


@contextmanager
def unchanged(root: Path, piece: Piece, source: Source) -> Iterator[None]:
    """Local files are checked before and after. Each request for an object names its version."""
    local = [file for file in piece.files if file.etag is None and file.content is None]
    paths = [str(root.absolute() / file.path) for file in local]

    def has_its_digest() -> bool:
        if piece.span and piece.span.line:
            with open_span(root, local[0], piece.span) as stream:
                return digest_stream(stream, new_fast_hash) == piece.span.digest
        found = content_digests(paths, fast=source.cuts == "content")
        return found == [file.digest for file in local]

    def check() -> None:
        same = not local or piece.only_start or has_its_digest()
        # The stamps catch a file that was changed and then changed back.
        if not same or stamps != [Stamp.of(path) for path in paths]:
            raise _changed(piece)

    try:
        stamps = [Stamp.of(path) for path in paths]
        try:
            yield
        except (DataError, OSError, pa.ArrowInvalid):
            check()  # A half-written file is the likelier cause of any fault.
            raise
        check()
    except ChangedError:
        raise _changed(piece) from None
    except (OSError, pa.ArrowInvalid) as error:
        raise DataError(
            f"{piece.name} cannot be read as {piece.format}: {str(error).rstrip('. ')}. Check "
            "that the file is whole, and that its extension or `source.format` is right."
        ) from None


def _changed(piece: Piece) -> DataError:
    return DataError(
        f"{piece.name} changed during the run. Run again once nothing is writing to it."
    )
