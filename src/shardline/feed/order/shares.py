"""Whose turn each position of a mix is. Arithmetic alone: nothing here touches data.

The parts are the leaves of a tree, which pairs the lightest first. Of the first `n` positions that
reach a fork, one side gets its share of `n`, rounded, and the other the rest. So any position is
found without those before it, and roundings far up the tree count for little at a leaf.
"""

import heapq
from collections.abc import Iterator, Sequence
from fractions import Fraction

import numpy as np

from shardline.feed.order.schedule import Indices

_FINEST = 2**31  # the largest denominator, so that products fit in 64 bits


class Turns:
    """Deals an endless line of positions out to parts, in proportion to their `shares`."""

    def __init__(self, shares: Sequence[float]) -> None:
        # Nodes are numbered: first the parts, then the forks, of which the last is the root.
        self._parts = len(shares)
        self._forks: list[tuple[int, int, Fraction]] = []
        nodes = sorted((Fraction(share), part) for part, share in enumerate(shares))
        while len(nodes) > 1:
            (light, left), (heavy, right) = heapq.heappop(nodes), heapq.heappop(nodes)
            heapq.heappush(nodes, (light + heavy, self._parts + len(self._forks)))
            self._forks.append((left, right, (light / (light + heavy)).limit_denominator(_FINEST)))

    def deal(self, positions: Indices) -> Iterator[tuple[int, Indices, Indices]]:
        """Each part that has some of `positions`: which, and how many turns it had before each."""
        waiting = [(self._parts + len(self._forks) - 1, np.arange(len(positions)), positions)]
        while waiting:
            node, which, turns = waiting.pop()
            if not len(which):
                continue
            if node < self._parts:
                yield node, which, turns
                continue
            left, right, share = self._forks[node - self._parts]
            above, below = share.as_integer_ratio()
            periods, rest = np.divmod(turns, below)
            before, owed = np.divmod(rest * above + below // 2, below)
            before += periods * above
            is_left = owed + above >= below
            waiting.append((left, which[is_left], before[is_left]))
            waiting.append((right, which[~is_left], (turns - before)[~is_left]))
