"""The one place where a source file is opened for its content."""

import io
import shutil
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO

import pyarrow as pa

from shardline.sources.object_reader import ObjectReader
from shardline.sources.pieces import SourceFile, Span
from shardline.store.backends.bucket import RANGE_BYTES, Bucket, Object


@contextmanager
def open_stream(root: Path, file: SourceFile) -> Iterator[io.BufferedReader]:
    """The file's bytes from the start, unpacked on the way."""
    from shardline.sources.unpacking import unpacked  # a bundle imports this file, and has no zstd

    with _open(root, file) as raw:
        yield unpacked(raw, file.compression) if file.compression else raw


@contextmanager
def open_seekable(root: Path, file: SourceFile) -> Iterator[BinaryIO]:
    """The file for a format that is read out of order. If compressed, it is unpacked to disk."""
    with open_stream(root, file) as stream:
        if file.compression is None:
            yield stream
            return
        with tempfile.TemporaryFile() as plain:
            shutil.copyfileobj(stream, plain)
            plain.seek(0)
            yield plain


@contextmanager
def open_span(root: Path, file: SourceFile, span: Span) -> Iterator[io.BufferedReader]:
    """The bytes of a span of a text file."""
    with _open(root, file) as whole:
        yield io.BufferedReader(pa.PythonFile(whole, "r").get_stream(span.start, span.size))


def read_whole(root: Path, files: Sequence[SourceFile]) -> list[bytes]:
    """The bytes of small files that lie in one place. Objects are fetched at once."""
    if files[0].etag is None:
        return [(root / file.path).read_bytes() for file in files]
    buckets, objects = zip(*map(_object, files), strict=True)
    return buckets[0].ranges((one, range(one.size)) for one in objects)


def _open(root: Path, file: SourceFile) -> io.BufferedReader:
    if file.content is not None:
        return io.BufferedReader(io.BytesIO(file.content))
    if file.etag is None:
        return (root / file.path).open("rb")
    return io.BufferedReader(ObjectReader(*_object(file)), RANGE_BYTES)


def _object(file: SourceFile) -> tuple[Bucket, Object]:
    assert file.etag is not None
    bucket, key = Bucket.split(file.path)
    return bucket, Object(key, file.size, file.etag)
