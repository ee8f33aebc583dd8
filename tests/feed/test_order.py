import json
from collections import Counter
from itertools import islice
from unittest.mock import patch

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from shardline.feed.order.schedule import Permutation

KINDS = [{}, {"window": 16}, {"shards_at_once": 2}, {"bucket_by": "x"}]


def ids(batches):
    return [batch["id"].tolist() for batch in batches]


@given(
    rows=st.integers(0, 200),
    world_size=st.integers(1, 5),
    per_rank=st.integers(1, 9),
    seed=st.integers(0, 2**70),
    epoch=st.integers(0, 1000),
    drop_remainder=st.booleans(),
    data=st.data(),
)
def test_ranks_slice_the_same_global_batches_whatever_the_shards_and_start(
    feed_of, rows, world_size, per_rank, seed, epoch, drop_remainder, data
):
    table, size = {"id": np.arange(rows)}, world_size * per_rank
    options = {"batch_size": size, "seed": seed, "drop_remainder": drop_remainder}
    order = Permutation(rows, epoch, seed)(np.arange(rows)).tolist()
    assert sorted(order) == list(range(rows))
    expected = [order[first : first + size] for first in range(0, rows, size)]
    if drop_remainder:
        expected = [batch for batch in expected if len(batch) == size]
    cuts = data.draw(st.lists(st.integers(0, rows), max_size=12))
    start = data.draw(st.integers(0, len(expected)))

    feeds = [
        feed_of(table, cuts, rank=rank, world_size=world_size, **options)
        for rank in range(world_size)
    ]
    assert {len(feed) for feed in feeds} == {len(expected)}
    steps = zip(*(feed.epoch(epoch, start) for feed in feeds), strict=True)
    for slices, batch in zip(steps, expected[start:], strict=True):
        assert {len(part["id"]) for part in slices} == {per_rank if world_size > 1 else len(batch)}
        kept = [part["id"] if drop_remainder else part["id"][part["valid"]] for part in slices]
        assert np.concatenate(kept).tolist() == batch


@settings(max_examples=25)
@pytest.mark.parametrize("bucket_by", [None, "x"])
@pytest.mark.parametrize("grouped", [False, True])
@pytest.mark.parametrize("windowed", [False, True])
@given(
    rows=st.integers(1, 90),
    world_size=st.integers(1, 4),
    per_rank=st.integers(1, 5),
    shuffle=st.booleans(),
    drop_remainder=st.booleans(),
    data=st.data(),
)
def test_every_kind_of_order_is_the_same_on_any_ranks_from_any_state(
    feed_of, windowed, grouped, bucket_by, rows, world_size, per_rank, shuffle, drop_remainder, data
):
    table = {"id": np.arange(rows), "x": [[i] * (1 + i * i % 7) for i in range(rows)]}
    cuts = data.draw(st.lists(st.integers(0, rows), max_size=12))
    size = world_size * per_rank
    options = {
        "batch_size": size,
        "shuffle": shuffle,
        "seed": data.draw(st.integers(0, 2**70)),
        "drop_remainder": drop_remainder and rows >= size,
        "window": data.draw(st.integers(size, 60)) if windowed else None,
        "shards_at_once": data.draw(st.integers(1, 4)) if grouped else None,
        "bucket_by": bucket_by,
    }
    with (
        patch("shardline.feed.passes.reader.BUCKET_BATCHES", 3),
        patch("shardline.feed.order.shuffle.RUNS_PER_WINDOW", 4),
    ):
        alone = feed_of(table, cuts, prefetch=0, **options)
        epochs = [ids(alone.epoch(epoch)) for epoch in range(2)]
        for batches in epochs:
            seen = [row for batch in batches for row in batch]
            assert len(seen) == len(set(seen)) == rows - rows % size * options["drop_remainder"]
        expected = epochs[0] + epochs[1]

        batches, taken = alone.repeat(len(expected)), data.draw(st.integers(0, len(expected)))
        assert ids(islice(batches, taken)) == expected[:taken]
        state = json.loads(json.dumps(batches.state()))
        ranks = [
            feed_of(table, cuts, rank=rank, world_size=world_size, **options).resume(state)
            for rank in range(world_size)
        ]
        for slices, batch in zip(zip(*ranks, strict=True), expected[taken:], strict=True):
            assert {len(part["id"]) for part in slices} == {
                per_rank if world_size > 1 else len(batch)
            }
            assert all((part["x"][:, 0] == part["id"]).all() for part in slices)
            kept = [part["id"][part.get("valid", ...)] for part in slices]
            assert np.concatenate(kept).tolist() == batch


@pytest.mark.parametrize("options", KINDS)
def test_every_kind_of_order_is_new_for_each_seed_and_epoch(feed_of, options):
    table = {"id": range(64), "x": ["." * (i % 5) for i in range(64)]}
    feeds = [feed_of(table, [9, 30, 50], batch_size=8, seed=seed, **options) for seed in range(4)]
    assert len({str(ids(feed.epoch(epoch))) for feed in feeds for epoch in range(4)}) == 16


@pytest.mark.parametrize(("window", "least"), [(None, 71), (10_000, 65)])
def test_rows_sorted_by_label_come_well_mixed(feed_of, window, least):
    feed = feed_of({"label": np.arange(100_000) // 1000}, range(0, 100_000, 7000), window=window)
    assert np.mean([len(set(batch["label"])) for batch in feed.epoch()]) >= least


@pytest.mark.parametrize("row", [[7], "é"])
@pytest.mark.parametrize("options", [{}, {"window": 2000}, {"shards_at_once": 2}])
def test_buckets_hold_similar_lengths_and_come_in_shuffled_order(feed_of, row, options):
    lengths = np.random.default_rng(0).integers(1, 200, 8000)
    table = {"length": lengths, "x": [row * length for length in lengths.tolist()]}
    feed = feed_of(
        table, [1000, 3000, 5000], batch_size=32, bucket_by="x", columns=["length"], **options
    )
    batches = np.array([batch["length"] for batch in feed.epoch()])
    longest = batches.max(axis=1)
    assert batches.mean() / longest.mean() > 0.95
    assert 0.4 < np.mean(np.diff(longest) > 0) < 0.6


@pytest.mark.parametrize("prefetch", [None, 0, 1, 10**9])
def test_an_epoch_of_many_blocks_holds_every_row_once(feed_of, prefetch):
    table = {"id": np.arange(30_001)}
    feed = feed_of(table, [7, 20_000], batch_size=100, drop_remainder=False, prefetch=prefetch)
    batches = ids(feed.epoch(3))
    assert sorted(row for batch in batches for row in batch) == list(range(30_001))
    assert ids(feed.epoch(3, start_step=123)) == batches[123:]


def test_without_shuffle_rows_come_as_stored(feed_of):
    feed = feed_of({"id": range(5)}, [2], batch_size=2, shuffle=False, drop_remainder=False)
    assert ids(feed.epoch(7)) == [[0, 1], [2, 3], [4]]


def test_the_order_is_pinned_so_that_saved_positions_keep_their_meaning(feed_of):
    assert ids(feed_of({"id": range(10)}, batch_size=10, seed=1).epoch(2)) == [
        [7, 9, 4, 1, 5, 2, 8, 6, 3, 0]
    ]


def test_sorted_labels_mix_as_in_a_uniform_shuffle(feed_of):
    feed = feed_of({"label": np.arange(100_000) // 1000}, batch_size=128)
    distinct = np.mean([len(set(batch["label"])) for batch in feed.epoch()])
    assert distinct == pytest.approx(100 * (1 - 0.99**128), abs=0.5)


def test_all_orders_of_a_few_rows_are_about_equally_likely():
    counts = Counter(tuple(Permutation(3, key)(np.arange(3))) for key in range(600))
    assert len(counts) == 6
    assert all(70 < count < 130 for count in counts.values())


def test_a_step_among_ten_billion_rows_needs_none_of_the_others():
    rows = Permutation(10**10, 0)(np.arange(10**10 - 1000, 10**10))
    assert len(set(rows)) == 1000
    assert set(rows // 10**9) == set(range(10))
