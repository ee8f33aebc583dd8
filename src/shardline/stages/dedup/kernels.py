"""MinHash, and the comparison of the signatures in a bucket, compiled."""

import hashlib

import numpy as np
from numba import njit, uint32, uint64
from numpy.typing import NDArray

from shardline.stages.dedup.signatures import COMPARED, HASHES
from shardline.tables.words.kernels import mixed

_FACTORS = (
    np.frombuffer(hashlib.shake_128(b"minhash").digest(12 * HASHES), "<u4").reshape(3, -1) | 1
)


@njit(cache=True, nogil=True)
def minhash(
    hashes: NDArray[np.uint64],
    bounds: NDArray[np.int64],
    width: int,
    signatures: NDArray[np.uint8],
    buckets: NDArray[np.uint64],
) -> None:
    """Fill in each row's signature, and its bucket for each band of `width` minima."""
    minima = np.empty(HASHES, np.uint32)
    a, b, c = _FACTORS[0].copy(), _FACTORS[1].copy(), _FACTORS[2].copy()
    for row in range(len(signatures)):
        minima[:] = 0xFFFFFFFF
        for value in hashes[bounds[row] : bounds[row + 1]]:
            low, high = uint32(value), uint32(value >> uint64(32))
            for k in range(HASHES):
                minima[k] = min(minima[k], uint32(a[k] * low + b[k] * high + c[k]))
        for k in range(HASHES):
            signatures[row, k] = uint32(minima[k] * uint32(0x9E3779B1)) >> 24
        for band in range(buckets.shape[1]):
            bucket = uint64(band + 1)
            for k in range(band * width, (band + 1) * width):
                bucket = mixed(bucket << uint64(32) ^ bucket >> uint64(32) ^ uint64(minima[k]))
            buckets[row, band] = bucket


@njit(cache=True, nogil=True)
def earlier_matches(
    buckets: NDArray[np.uint64],
    places: NDArray[np.int64],
    signatures: NDArray[np.uint8],
    least: int,
) -> NDArray[np.int64]:
    """For each entry, an earlier one of its bucket that agrees in `least` bytes, or else -1.

    `places` has each entry's row in `signatures`.
    """
    matches, start = np.full(len(buckets), -1), 0
    for entry in range(1, len(buckets)):
        if buckets[entry] != buckets[start]:
            start = entry
        own, other = signatures[places[entry]], start
        while other < entry:
            theirs, agreeing = signatures[places[other]], 0
            for k in range(len(own)):
                agreeing += own[k] == theirs[k]
            if agreeing >= least and places[other] != places[entry]:
                matches[entry] = other
                break
            other += 1
            if other == start + COMPARED:
                other = max(other, entry - COMPARED)
    return matches
