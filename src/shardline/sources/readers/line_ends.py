"""The line breaks in bytes, found in bulk: LF, CRLF or CR."""

import numpy as np
from numpy.typing import NDArray

Offsets = NDArray[np.int64]

LF, CR = b"\n\r"


def line_ends(data: bytes | memoryview) -> Offsets:
    """The offset after each line break."""
    return np.flatnonzero(_ends_a_line(data)) + 1


def count_line_ends(data: bytes | memoryview) -> int:
    return int(np.count_nonzero(_ends_a_line(data)))


def _ends_a_line(data: bytes | memoryview) -> NDArray[np.bool_]:
    codes = np.frombuffer(data, np.uint8)
    is_end, is_return = codes == LF, codes == CR
    if is_return.any():
        is_return[:-1] &= ~is_end[1:]
        is_end |= is_return
    return is_end
