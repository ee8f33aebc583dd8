"""A window that moves over a text file and knows its line number."""

import codecs
import io
import re
import reprlib
import struct
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

import pyarrow as pa

from shardline.errors import DataError
from shardline.sources.opening import open_span, open_stream
from shardline.sources.pieces import Piece
from shardline.sources.readers.line_ends import count_line_ends

BLOCK_BYTES = 2**21
MAX_ROW_CHARACTERS = 2**27
LINE_BREAK = r"(?>\r\n?|\n)"


class Window:
    """`text` is the part of the file that is read and not yet taken. It starts on `line`.

    It grows by `stride` blocks at a time. With `from_line`, the stream is a span of the file.
    """

    def __init__(
        self, stream: io.BufferedReader, name: str, encoding: str | None, from_line: int = 0
    ) -> None:
        boms = codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE
        utf16 = not from_line and stream.peek(2).startswith(boms)
        self.encoding = encoding or ("utf-16" if utf16 else "utf-8")
        if from_line and codecs.lookup(self.encoding).name == "utf-8-sig":
            self.encoding = "utf-8"
        # This wrapper holds back a final CR, so that no block ends inside a CRLF.
        self._decoder = io.IncrementalNewlineDecoder(
            codecs.getincrementaldecoder(self.encoding)(), translate=False
        )
        self._is_utf8 = codecs.lookup(self.encoding).name == "utf-8"
        self._stream = stream
        self.name = name
        self.text = ""
        self.line = from_line or 1
        self.stride = 1
        self.ended = False
        if not from_line:
            self.extend()
            self.text = self.text.lstrip("\ufeff")
            if "\0" in self.text[:4]:
                raise self._encoding_error(self.line)

    def extend(self) -> None:
        """Read on. The window at least doubles, so that a long row is scanned few times."""
        if len(self.text) > MAX_ROW_CHARACTERS:
            raise self.error(
                self.line,
                f"the row is longer than the limit of {MAX_ROW_CHARACTERS:,} characters. "
                "Look for a quote that is never closed, or for missing line breaks.",
            )
        self._decode(self._read())

    def take_undecoded(self, whole_rows: Callable[[bytes], int]) -> memoryview | None:
        """Read on, and take as many bytes as `whole_rows` says, which spares decoding them.

        It gives None unless they are sound UTF-8. What was read is then in `text`.
        """
        is_plain = self._is_utf8 and self._decoder.getstate() == (b"", 0)
        if self.ended or not is_plain or len(self.text) > BLOCK_BYTES // 2:
            return None
        data = self.text.encode() + (more := self._read())
        end = 0 if data.endswith(b"\r") else whole_rows(data)
        if not end or not _is_sound(taken := memoryview(data)[:end]):
            self._decode(more)
            return None
        self.text, self.line = "", self.line + count_line_ends(taken)
        self._decode(data[end:])
        return taken

    def _read(self) -> bytes:
        data = self._stream.read(max(self.stride * BLOCK_BYTES, len(self.text)))
        self.ended = not self._stream.peek(1)
        return data

    def _decode(self, data: bytes) -> None:
        try:
            self.text += self._decoder.decode(data, self.ended)
        except UnicodeDecodeError as error:
            before = self.text + error.object[: error.start].decode(self.encoding, "replace")
            raise self._encoding_error(self.line + count_lines(before)) from None
        except UnicodeError:
            raise self._encoding_error(self.line) from None

    def take(self, length: int) -> str:
        taken, self.text = self.text[:length], self.text[length:]
        self.line += count_lines(taken)
        return taken

    def skip_lines(self, count: int) -> None:
        """Pass over the first `count` lines of the file."""
        while self.line <= count:
            most = min(count + 1 - self.line, BLOCK_BYTES)
            if lines := re.match(rf"(?:[^\r\n]*+{LINE_BREAK}){{1,{most}}}+", self.text):
                self.take(lines.end())
            elif self.ended:
                self.take(len(self.text))
                return
            else:
                self.extend()

    def skip_blank_blocks(self) -> None:
        """Move on for as long as the window holds nothing but white space."""
        while self.text.isspace() and not self.ended:
            self.take(whole_lines(self.text))
            self.extend()

    def error(self, line: int, problem: str) -> DataError:
        return DataError(f"{self.name}, line {line}: {problem}")

    def _encoding_error(self, line: int) -> DataError:
        return self.error(
            line,
            f"this is not {self.encoding} text. Set `source.encoding` to the file's encoding, "
            "such as cp1252 or utf-16-le. A compressed file's name must end in .gz, .zst, .bz2 "
            "or .xz.",
        )


@contextmanager
def open_text(root: Path, piece: Piece, encoding: str | None) -> Iterator[Window]:
    (file,) = piece.files
    span = piece.span
    with open_span(root, file, span) if span else open_stream(root, file) as stream:
        yield Window(stream, file.path, encoding, span.line if span else 0)


def _is_sound(utf8: memoryview) -> bool:
    offsets = pa.py_buffer(struct.pack("2q", 0, len(utf8)))
    text = pa.Array.from_buffers(pa.large_string(), 1, [None, offsets, pa.py_buffer(utf8)])
    try:
        text.validate(full=True)
    except pa.ArrowInvalid:
        return False
    return True


def whole_lines(text: str) -> int:
    """The length of `text` up to the end of its last line break."""
    return max(text.rfind("\n"), text.rfind("\r")) + 1


def count_lines(text: str) -> int:
    """The line breaks in `text`: LF, CRLF or CR."""
    breaks = text.count("\n")
    return breaks + text.count("\r") - text.count("\r\n") if "\r" in text else breaks


def excerpt(value: object) -> str:
    """A value for a message, kept short."""
    text = repr(value[:60]) if isinstance(value, str) else reprlib.repr(value)
    return text if len(text) <= 60 else f"{text[:57]}..."
