"""A word is a run of letters and digits, with their marks and without their case.

In scripts that are written without spaces, each letter counts as a word.
"""

import unicodedata
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from shardline.formats.arrow import lengths_of, value_bytes

CHUNK_BYTES = 2 << 20
UNSEEN, SEPARATOR, LETTER, ALONE, MARK = range(5)

_UNSPACED = (
    *("CJK ", "HIRAGANA", "KATAKANA", "HALFWIDTH KATAKANA", "IDEOGRAPHIC", "YI "),
    *("THAI ", "LAO ", "KHMER ", "MYANMAR ", "TIBETAN ", "JAVANESE ", "BALINESE "),
)

# By code point, filled in as texts bring them: its role, and up to three that it folds to.
_roles = np.zeros(0x110000, np.uint8)
_folded = np.zeros(0x110000, np.uint64)


class Ngrams(NamedTuple):
    """The hashes of the rows from `start` on. Those of a row lie between two of `bounds`."""

    start: int
    hashes: NDArray[np.uint64]
    bounds: NDArray[np.int64]


def ngrams_of(texts: pa.ChunkedArray, size: int) -> Iterator[Ngrams]:
    """Each run of `size` words, a few megabytes at a time.

    A text with fewer words has one n-gram of them all, and one without words has none.
    """
    from shardline.tables.words import kernels  # numba is slow to import

    whole = texts.cast(pa.large_string()).fill_null("").combine_chunks()
    ends, start = np.cumsum(lengths_of(whole)), 0
    while start < len(whole):
        before = ends[start - 1] if start else 0
        stop = max(start + 1, int(np.searchsorted(ends, before + CHUNK_BYTES)))
        chunk = whole[start:stop]
        if _learn(kernels.code_points(_bytes(chunk), _roles)):
            chunk = _composed(chunk)
            _learn(kernels.code_points(_bytes(chunk), _roles))
        offsets = np.concatenate([[0], np.cumsum(lengths_of(chunk))])
        yield Ngrams(start, *kernels.ngrams(_bytes(chunk), offsets, size, _roles, _folded))
        start = stop


def _learn(found: tuple[NDArray[np.int64], bool]) -> bool:
    """Fill in the code points that are new, and say whether the text has any combining mark."""
    unseen, has_marks = found
    for point in unseen.tolist():
        letter = chr(point)
        folded = unicodedata.normalize("NFC", letter.casefold())[:3]
        _folded[point] = sum(ord(each) << 21 * place for place, each in enumerate(folded))
        _roles[point] = _role(letter)
    return has_marks or MARK in _roles[unseen]


def _role(letter: str) -> int:
    name = unicodedata.name(letter, "")
    if name.startswith(("HANGUL JUNGSEONG", "HANGUL JONGSEONG")):  # they join the letter before
        return MARK
    if unicodedata.category(letter) in ("Mn", "Mc") and "VARIATION SELECTOR" not in name:
        return MARK
    if not letter.isalnum():
        return SEPARATOR
    return ALONE if name.startswith(_UNSPACED) else LETTER


def _composed(texts: pa.Array) -> pa.Array:
    """An é is the same letter, whether it is saved as one code point or two."""
    return pa.array([unicodedata.normalize("NFC", t) for t in texts.to_pylist()], texts.type)


def _bytes(texts: pa.Array) -> NDArray[np.uint8]:
    data = np.frombuffer(value_bytes(texts), np.uint8)
    data.flags.writeable = False  # one compiled signature
    return data


_learn((np.arange(128), False))
