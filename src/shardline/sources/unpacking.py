"""Compressed files, unpacked as they are read."""

import bz2
import io
import lzma
import sys
from collections.abc import Callable
from functools import partial
from typing import Any

import pyarrow as pa

if sys.version_info >= (3, 14):
    from compression import zstd
else:
    from backports import zstd

_READ_BYTES = 1 << 17
_LONGEST_WINDOW = {zstd.DecompressionParameter.window_log_max.value: 31}  # zstd --long=31

_Decompressor = bz2.BZ2Decompressor | lzma.LZMADecompressor | zstd.ZstdDecompressor

# Arrow unpacks gzip. It has no xz, and fails at an empty bz2 stream and at a long zstd window.
_DECOMPRESSORS: dict[str, Callable[[], _Decompressor]] = {
    "bz2": bz2.BZ2Decompressor,
    "xz": partial(lzma.LZMADecompressor, lzma.FORMAT_XZ),
    "zstd": partial(zstd.ZstdDecompressor, options=_LONGEST_WINDOW),
}


def unpacked(packed: io.BufferedReader, compression: str) -> io.BufferedReader:
    """The content of all streams in the file. Reading raises OSError if one is damaged."""
    if compression in _DECOMPRESSORS:
        return io.BufferedReader(_Streams(packed, _DECOMPRESSORS[compression]))
    return io.BufferedReader(pa.input_stream(packed, compression))


class _Streams(io.RawIOBase):
    """Unlike `lzma.open` and `bz2.open`, it does not mistake padding or damage for the end."""

    def __init__(self, packed: io.BufferedReader, start: Callable[[], _Decompressor]) -> None:
        self._packed, self._start = packed, start
        self._stream = start() if packed.peek(1) else None

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        data = b""
        while self._stream and not data:
            try:
                data = self._step(self._stream, len(buffer))
            except (lzma.LZMAError, zstd.ZstdError) as error:
                raise OSError(str(error)) from None
        buffer[: len(data)] = data
        return len(data)

    def _step(self, stream: _Decompressor, most: int) -> bytes:
        if stream.eof:
            more = self._past_padding(stream.unused_data)
            self._stream = self._start() if more else None
            return self._stream.decompress(more, most) if self._stream else b""
        if not stream.needs_input:
            return stream.decompress(b"", most)
        if more := self._packed.read(_READ_BYTES):
            return stream.decompress(more, most)
        raise OSError("its compressed data is cut short")

    def _past_padding(self, rest: bytes) -> bytes:
        rest = rest.lstrip(b"\0")
        while not rest and (more := self._packed.read(_READ_BYTES)):
            rest = more.lstrip(b"\0")
        return rest
