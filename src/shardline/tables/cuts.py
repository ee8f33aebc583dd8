"""`cuts: content`: where a shard ends depends on the rows there, and not on their numbers."""

import numpy as np
import pyarrow as pa

from shardline.tables.hashing import hash_rows
from shardline.tables.reading import take

SHORTEST = 1 / 8  # of the most that a shard can hold


def cut_by_content(most: pa.Table) -> int:
    """A shard ends with the row of the lowest hash, among the rows that it could end with.

    An inserted or deleted row seldom changes which one that is, so later shards stay as they were.
    A column counts only where those before it are equal, so an edit to it seldom moves a cut.
    """
    rows = np.arange(int(len(most) * SHORTEST), len(most))
    for place in range(most.num_columns):
        if len(rows) > 1:
            hashes = hash_rows(take(most.select([place]), rows))[:, 0]
            rows = rows[hashes == hashes.min()]
    return int(rows[-1]) + 1
