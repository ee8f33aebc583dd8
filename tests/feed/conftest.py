import itertools

import pyarrow as pa
import pytest

from shardline.feed import Feed, Shards


@pytest.fixture(scope="session")
def feed_of():
    """Makes a feed of a table or a dict of columns, cut into shards before the rows in `cuts`."""

    def make(data, cuts=(), **options):
        table = pa.table(data)
        bounds = itertools.pairwise([0, *sorted(cuts), len(table)])
        tables = [table.slice(start, stop - start) for start, stop in bounds]
        shards = Shards(table.schema, [len(t) for t in tables], tables.__getitem__, "digest")
        return Feed(shards, **options)

    return make
