"""NumPy's .npy and .npz: a column for each array, whose first axis is the rows. No pickles."""

import math
import shutil
import tempfile
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path
from tokenize import TokenError
from typing import IO, Self

import numpy as np
import pyarrow as pa
from numpy.lib import format as npy

from shardline.config.source import Source
from shardline.errors import ConfigError, DataError
from shardline.formats.arrays import from_numpy
from shardline.sources.opening import open_seekable
from shardline.sources.pieces import Piece
from shardline.sources.readers.typed import BATCH_BYTES, conformed, survey_of
from shardline.sources.typing.surveys import Survey

COLUMN = "array"


@dataclass(frozen=True)
class _Array:
    """An array of which only the header has been read from `stream`."""

    stream: IO[bytes]
    shape: tuple[int, ...]
    fortran_order: bool
    dtype: np.dtype

    @classmethod
    def at(cls, stream: IO[bytes]) -> Self:
        try:
            is_short = npy.read_magic(stream) == (1, 0)
            header = npy.read_array_header_1_0 if is_short else npy.read_array_header_2_0
            return cls(stream, *header(stream))
        except (ValueError, TokenError) as error:
            raise pa.ArrowInvalid(error) from None

    @property
    def row_bytes(self) -> int:
        return self.dtype.itemsize * math.prod(self.shape[1:])

    def blocks(self, rows: int) -> Iterator[pa.Array]:
        starts = range(0, self.shape[0], rows)
        if not self.fortran_order:
            for start in starts:
                shape = (min(rows, self.shape[0] - start), *self.shape[1:])
                data = self.stream.read(shape[0] * self.row_bytes)
                self._check_whole(len(data), shape[0])
                yield _column(np.ndarray(shape, self.dtype, data))
            return
        with tempfile.TemporaryFile() as copy:  # Each row is spread over the whole array.
            shutil.copyfileobj(self.stream, copy)
            self._check_whole(copy.tell(), self.shape[0])
            mapped = np.memmap(copy, self.dtype, "r", shape=self.shape, order="F")
            yield from (_column(np.array(mapped[start : start + rows])) for start in starts)

    def _check_whole(self, size: int, rows: int) -> None:
        if size < rows * self.row_bytes:
            raise pa.ArrowInvalid("it ends before its last row")


def survey(root: Path, piece: Piece, source: Source) -> Survey:
    with _open(root, piece, source) as arrays:
        fields = [
            pa.field(name, _column(np.zeros((0, *array.shape[1:]), array.dtype)).type)
            for name, array in arrays.items()
        ]
    return survey_of(piece.name, fields, source)


def read(root: Path, piece: Piece, source: Source, schema: pa.Schema) -> Iterator[pa.Table]:
    with _open(root, piece, source) as arrays:
        rows = max(1, BATCH_BYTES // max(1, sum(array.row_bytes for array in arrays.values())))
        blocks = zip(*(array.blocks(rows) for array in arrays.values()), strict=True)
        yield from conformed(piece.name, (pa.table(list(b), list(arrays)) for b in blocks), schema)
        if any(array.stream.read(1) for array in arrays.values()):
            raise DataError(f"{piece.name} goes on after its array. Save one array to a file.")


@contextmanager
def _open(root: Path, piece: Piece, source: Source) -> Iterator[dict[str, _Array]]:
    """The selected arrays, checked to be columns of one table."""
    try:
        with open_seekable(root, piece.files[0]) as file, ExitStack() as stack:
            is_archive = file.read(2) == b"PK"
            file.seek(0)
            streams: dict[str, IO[bytes]] = {COLUMN: file}
            if is_archive:
                archive = stack.enter_context(zipfile.ZipFile(file))
                streams = {
                    name.removesuffix(".npy"): stack.enter_context(archive.open(name))
                    for name in archive.namelist()
                }
            if source.names and len(source.names) != len(streams):
                raise ConfigError(f"give `source.names` one name for each of {', '.join(streams)}.")
            named = dict(zip(source.names or streams, streams.values(), strict=True))
            # If only its folders' columns are selected, the first array tells the number of rows.
            wanted = list(filter(source.selects, named)) or list(named)[:1]
            arrays = {name: _Array.at(named[name]) for name in wanted}
            _check(piece.name, arrays)
            yield arrays
    except (zipfile.BadZipFile, zlib.error, EOFError) as error:
        raise pa.ArrowInvalid(error) from None


def _check(file: str, arrays: dict[str, _Array]) -> None:
    for name, array in arrays.items():
        if array.dtype.kind not in "biufSUMm" or 0 in array.shape[1:] or not array.shape:
            raise DataError(
                f"{file}: {name!r} is an array of {array.dtype} and shape {array.shape}. Save "
                "plain arrays of numbers, text or times with a row on the first axis (objects "
                "are never unpickled), or leave it out with `source.columns`."
            )
    if len({array.shape[0] for array in arrays.values()}) > 1:
        lengths = ", ".join(f"{name!r} has {array.shape[0]:,}" for name, array in arrays.items())
        raise DataError(
            f"{file}: the arrays differ in their number of rows: {lengths}. Select those that "
            "belong together with `source.columns`."
        )


def _column(values: np.ndarray) -> pa.Array:
    try:
        return from_numpy(values.astype(values.dtype.newbyteorder("="), copy=False))
    except pa.ArrowNotImplementedError:
        raise pa.ArrowInvalid(f"Arrow has no type for {values.dtype}") from None
