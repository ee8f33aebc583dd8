"""The one place where a source file is opened for its content."""

import io
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO

import pyarrow as pa

from shardline.sources.pieces import SourceFile


@contextmanager
def open_stream(root: Path, file: SourceFile) -> Iterator[io.BufferedReader]:
    """The file's bytes from the start, unpacked on the way."""
    with (root / file.path).open("rb") as raw:
        yield io.BufferedReader(pa.input_stream(raw, file.compression)) if file.compression else raw


@contextmanager
def open_seekable(root: Path, file: SourceFile) -> Iterator[BinaryIO]:
    """The same for a format that is read out of order. It is unpacked into a temporary file."""
    with open_stream(root, file) as stream:
        if file.compression is None:
            yield stream
            return
        with tempfile.TemporaryFile() as plain:
            shutil.copyfileobj(stream, plain)
            plain.seek(0)
            yield plain
