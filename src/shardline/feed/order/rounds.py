"""The order of a part's rows in each of its rounds. Nothing here touches data.

A batch may draw on thousands of parts, and go round a small one many times. So these shuffles take
a size and a key for each row, and hash where `Permutation` looks up: one call serves all parts.
"""

import numpy as np
from numpy.typing import NDArray

from shardline.feed.order.schedule import Indices
from shardline.feed.order.shuffle import RUNS_PER_WINDOW

Keys = NDArray[np.uint64]

_MOVES = 8
_RUNS, _TURN, _WINDOWS = range(3)  # keep the random streams apart
_GOLDEN = 0x9E3779B97F4A7C15


def derived(keys: Keys, numbers: Indices | int) -> Keys:
    """Output `numbers` of SplitMix64, seeded with `keys`."""
    bits = keys + (np.atleast_1d(numbers).astype(np.uint64) + np.uint64(1)) * np.uint64(_GOLDEN)
    for shift, factor in ((30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB)):
        bits ^= bits >> np.uint64(shift)
        bits *= np.uint64(factor)
    return bits ^ (bits >> np.uint64(31))


def permuted(places: Indices, sizes: Indices, keys: Keys) -> Indices:
    """Where each place goes in the random order of `range(size)` that its key fixes."""
    sides = np.ceil(np.sqrt(sizes)).astype(np.int64)
    places, astray = places.copy(), np.arange(len(places))
    while len(astray):  # whatever lands on a spare cell of its grid goes round again
        side, own = sides[astray], keys[astray]
        y, x = np.divmod(places[astray], side)
        for move in range(_MOVES):
            x += _below(side, derived(own, y * _MOVES + move))
            y, x = x - side * (x >= side), y
        places[astray] = cells = y * side + x
        astray = astray[cells >= sizes[astray]]
    # The moves on a small grid make some orders likelier than others, and a turn evens that out.
    return (places + _below(sizes, keys)) % sizes


def in_windows(places: Indices, sizes: Indices, keys: Keys, windows: Indices) -> Indices:
    """As `EpochOrder` shuffles with a window: short runs of rows, and then within each window."""
    window, offset = np.divmod(places, windows)
    start, own = places - offset, derived(keys, _WINDOWS + window)
    places = start + permuted(offset, np.minimum(windows, sizes - start), own)
    length = np.maximum(1, np.minimum(windows, sizes) // RUNS_PER_WINDOW)
    (run, offset), runs = np.divmod(places, length), sizes // length
    whole = run < runs
    run[whole] = permuted(run[whole], runs[whole], derived(keys[whole], _RUNS))
    return (run * length + offset + _below(sizes, derived(keys, _TURN))) % sizes


def _below(limits: Indices, noise: Keys) -> Indices:
    """A number from 0 up to each limit, with no division."""
    return ((noise >> np.uint64(12)).view(np.int64) * 2.0**-52 * limits).astype(np.int64)
