"""SipHash-1-3 with a result of 128 bits, compiled, over one span of bytes for each row."""

import numpy as np
from numba import njit, uint64
from numpy.typing import NDArray

Word = np.uint64


@njit(cache=True, nogil=True)
def absorb(
    states: NDArray[np.uint64], data: NDArray[np.uint8], bounds: NDArray[np.int64], tag: int
) -> None:
    """Each row's state becomes the hash of `data[bounds[row]:bounds[row + 1]]`, keyed by itself.

    With a `tag`, rows with an empty span stay as they are, and the others are set apart by it.
    """
    for row in range(len(states)):
        at, stop = uint64(bounds[row]), uint64(bounds[row + 1])
        if tag and at == stop:
            continue
        low, high = states[row, 0], states[row, 1] ^ uint64(tag)
        a, b = low ^ uint64(0x736F6D6570736575), high ^ uint64(0x646F72616E646F6D ^ 0xEE)
        c, d = low ^ uint64(0x6C7967656E657261), high ^ uint64(0x7465646279746573)
        length = stop - at
        while at + uint64(8) <= stop:
            word = _word(data, at, 8)
            a, b, c, d = _round(a, b, c, d ^ word)
            a ^= word
            at += uint64(8)
        word = _word(data, at, stop - at) | length << uint64(56)
        a, b, c, d = _round(a, b, c, d ^ word)
        a, c = a ^ word, c ^ uint64(0xEE)
        for half in range(2):
            for _ in range(3):
                a, b, c, d = _round(a, b, c, d)
            states[row, half] = a ^ b ^ c ^ d
            b ^= uint64(0xDD)


@njit(inline="always")
def _word(data: NDArray[np.uint8], at: Word, count: int) -> Word:
    word = uint64(0)
    for place in range(count):
        word |= uint64(data[at + uint64(place)]) << uint64(8 * place)
    return word


@njit(inline="always")
def _round(a: Word, b: Word, c: Word, d: Word) -> tuple[Word, Word, Word, Word]:
    a, c = a + b, c + d
    b, d = _rotated(b, 13) ^ a, _rotated(d, 16) ^ c
    a, c = _rotated(a, 32) + d, c + b
    return a, _rotated(b, 17) ^ c, _rotated(c, 32), _rotated(d, 21) ^ a


@njit(inline="always")
def _rotated(word: Word, bits: int) -> Word:
    return word << uint64(bits) | word >> uint64(64 - bits)
