from itertools import islice

import numpy as np
import pyarrow as pa
import pytest

from shardline.errors import ConfigError
from shardline.feed import Feed, Shards

TABLE = {"id": np.arange(1000), "x": ["."] * 1000}


def ids(batches):
    return [batch["id"].tolist() for batch in batches]


@pytest.mark.parametrize("taken", [0, 3, 8])
def test_the_state_counts_batches_taken_and_not_those_made_ahead(feed_of, taken):
    feed = feed_of(TABLE, batch_size=100, prefetch=50)
    batches = feed.epoch(4, start_step=2)
    list(islice(batches, taken))
    state = batches.state()
    assert feed.position(state) == (4, 2 + taken)
    assert ids(feed.resume(state)) == ids(batches) == ids(feed.epoch(4))[2 + taken :]


@pytest.mark.parametrize(
    "change",
    [
        {"seed": 1},
        {"shuffle": False},
        {"batch_size": 64},
        {"drop_remainder": False},
        {"window": 500},
        {"shards_at_once": 2},
        {"bucket_by": "x"},
    ],
)
def test_another_order_is_refused_by_name(feed_of, change):
    ((name, value),) = change.items()
    with pytest.raises(ConfigError, match=rf"order: {name} was \w+ and is {value!r}\."):
        feed_of(TABLE, **change).resume(feed_of(TABLE).epoch().state())


def test_other_data_is_refused(feed_of):
    table = pa.table(TABLE)
    feed = Feed(Shards(table.schema, [1000], lambda _: table, "edited"))
    with pytest.raises(ConfigError, match="data was 'digest' and is 'edited'"):
        feed.resume(feed_of(TABLE).epoch().state())


@pytest.mark.parametrize("state", [None, {}, "{}"])
def test_what_is_no_state_is_refused(feed_of, state):
    with pytest.raises(ConfigError, match="not a feed's state"):
        feed_of(TABLE).resume(state)


def test_too_few_rows_for_a_batch_cannot_be_repeated(feed_of):
    with pytest.raises(ConfigError, match="1000 rows make no batch of 2000"):
        feed_of(TABLE, batch_size=2000).repeat(5)
