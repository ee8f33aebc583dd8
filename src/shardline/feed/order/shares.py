"""Whose turn each position of a mix is. Arithmetic alone: nothing here touches data.

The parts are the leaves of a tree, which pairs the lightest first. Of the first `n` positions that
reach a fork, one side gets its share of `n`, rounded, and the other the rest. So any position is
found without those before it, and roundings far up the tree count for little at a leaf.
"""

import heapq
from collections.abc import Sequence
from fractions import Fraction

import numpy as np

from shardline.feed.order.schedule import Indices

_FINEST = 2**31  # the largest denominator, so that products fit in 64 bits


class Turns:
    """Deals an endless line of positions out to parts, in proportion to their `shares`."""

    def __init__(self, shares: Sequence[float]) -> None:
        # Nodes are numbered: first the parts, then the forks, of which the last is the root.
        # A part is a fork that keeps all its positions.
        self._parts = len(shares)
        forks = [(part, part, 1, 1) for part in range(len(shares))]
        nodes = sorted((Fraction(share), part) for part, share in enumerate(shares))
        while len(nodes) > 1:
            (light, left), (heavy, right) = heapq.heappop(nodes), heapq.heappop(nodes)
            heapq.heappush(nodes, (light + heavy, len(forks)))
            share = (light / (light + heavy)).limit_denominator(_FINEST)
            forks.append((left, right, *share.as_integer_ratio()))
        self._forks = np.array(forks, np.int64)

    def deal(self, positions: Indices) -> tuple[Indices, Indices]:
        """The part that has each position, and how many turns it had before."""
        nodes, turns = np.full_like(positions, len(self._forks) - 1), positions
        while (nodes >= self._parts).any():
            left, right, above, below = self._forks.take(nodes, axis=0).T
            periods, rest = np.divmod(turns, below)
            before, owed = np.divmod(rest * above + (below >> 1), below)
            before += periods * above
            is_left = owed + above >= below
            nodes, turns = np.where(is_left, left, right), np.where(is_left, before, turns - before)
        return nodes, turns
