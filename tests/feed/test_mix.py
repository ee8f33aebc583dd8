import json
import pickle
from collections import Counter
from itertools import islice

import numpy as np
import pyarrow as pa
import pytest

import shardline
from shardline.errors import ConfigError, DataError
from shardline.feed import Shards
from shardline.feed.mix import mixture_of
from shardline.feed.order.mixture import MixedOrder
from shardline.feed.order.shares import Turns
from shardline.feed.order.shuffle import Order

ORIGINS = np.array(["web"] * 3000 + ["books"] * 90 + ["code"] * 10)
TABLE = {"id": np.arange(3100), "origin": ORIGINS, "x": ["." * (n % 7) for n in range(3100)]}
WEIGHTS = {"web": 0.6, "books": 0.3, "code": 0.1}


@pytest.fixture
def mixed(feed_of):
    def make(weights=WEIGHTS, cuts=(1000, 3000, 3050), **options):
        mix = {"by": "origin", "weights": weights}
        return feed_of(TABLE, cuts, mix=mix, **{"batch_size": 64, "columns": ["id"]} | options)

    return make


def ids(batches):
    return np.array([batch["id"] for batch in batches])


def worst_run(is_part, share):
    """How far the count in any run of steps is from the share."""
    return np.ptp(np.append(0, np.cumsum(is_part.sum(axis=1) - share * is_part.shape[1])))


@pytest.mark.parametrize("options", [{}, {"shuffle": False}, {"window": 500}])
def test_parts_get_their_shares_and_go_through_all_rows_before_any_repeats(mixed, options):
    rows = ids(mixed(**options).repeat(170))
    for origin, share in WEIGHTS.items():
        assert worst_run(ORIGINS[rows] == origin, share) < 1.5
        own, drawn = np.flatnonzero(origin == ORIGINS), rows[ORIGINS[rows] == origin]
        rounds = drawn[: len(drawn) // len(own) * len(own)].reshape(-1, len(own))
        assert (np.sort(rounds) == own).all()
        assert (rounds[0] == rounds[1]).all() == ("shuffle" in options)


@pytest.mark.parametrize("seed", range(8))
def test_any_weights_hold_over_any_run_however_far_on(seed):
    random = np.random.default_rng(seed)
    shares = random.dirichlet(np.full(random.integers(2, 90), random.choice([0.3, 5])))
    parts, turns = Turns(shares).deal(seed * 10**13 + np.arange(3000))
    for part, share in enumerate(shares):
        assert (np.diff(turns[parts == part]) == 1).all()
        assert worst_run(parts[:, None] == part, share) < 3


@pytest.mark.parametrize("size", [1, 2, 3, 4, 5, 17])
def test_a_small_part_takes_its_orders_about_equally_often(size):
    table, mix = {"id": np.arange(size), "y": [0] * size}, {"by": "y", "weights": "equal"}
    mixture = mixture_of(Shards(pa.table(table).schema, [size], lambda _: pa.table(table), ""), mix)
    order = MixedOrder(Order(True, 0, None, None, None), mixture, 0, size)
    rounds = order.rows_at(np.arange(size**3 * 20)).reshape(-1, size)
    assert (np.sort(rounds) == table["id"]).all()
    openings = Counter(map(tuple, rounds[:, :2].tolist()))
    assert len(openings) == max(1, size * (size - 1))
    assert max(openings.values()) < 2.2 * len(rounds) / len(openings)


def test_with_a_window_each_part_comes_in_runs_from_all_over_it(feed_of):
    table = {"id": np.arange(60_000), "y": np.arange(60_000) >= 50_001}
    feed = feed_of(table, mix={"by": "y", "weights": "equal"}, window=10_000, batch_size=1000)
    rows = ids(feed.repeat(20))
    assert len(np.unique(rows)) == 19_999
    large = np.sort(rows[:10][rows[:10] <= 50_000])
    assert np.count_nonzero(np.diff(large) > 1) < 600
    assert np.diff(large).max() < 2000


def test_many_labels_spread_over_all_shards_come_equally(feed_of):
    labels = np.random.default_rng(0).permutation(np.repeat(np.arange(77), np.arange(1, 78)))
    table, mix = {"id": np.arange(len(labels)), "y": labels}, {"by": "y", "weights": "equal"}
    feed = feed_of(table, [500, 501, 2000], mix=mix)
    rows = ids(feed.repeat(50))
    assert max(worst_run(labels[rows] == label, 1 / 77) for label in range(77)) < 1
    assert len(np.unique(rows)) == len(labels)
    assert feed.repeats[0] == pytest.approx(feed.steps * 128 / 77)
    assert (ids(feed_of(table, mix=mix).repeat(50)) == rows).all()


@pytest.mark.parametrize("options", [{}, {"window": 500}, {"bucket_by": "x"}])
def test_the_global_batches_are_the_same_on_any_world_size_and_from_any_step(mixed, options):
    whole = ids(mixed(**options).repeat(60))
    ranks = [mixed(rank=rank, world_size=4, **options) for rank in range(4)]
    assert (np.hstack([ids(feed.repeat(60)) for feed in ranks]) == whole).all()
    assert (ids(islice(mixed(**options).epoch(1, start_step=5), 7)) == whole[53:]).all()
    assert (ids(mixed(seed=1, **options).repeat(60)) != whole).any()


def test_with_buckets_the_shares_hold_over_a_pool(mixed):
    plain, bucketed = (ids(mixed(bucket_by=by).epoch(1)) for by in (None, "x"))
    assert sorted(plain.ravel()) == sorted(bucketed.ravel())


def test_a_zero_weight_leaves_a_part_out_of_the_epoch(mixed):
    feed = mixed({"web": 0, "books": 1, "code": 1}, batch_size=10)
    assert Counter(ORIGINS[ids(feed.epoch(0)).ravel()]) == {"books": 50, "code": 50}
    assert feed.repeats == {"books": 50 / 90, "code": 5}


def test_it_resumes_from_json_and_from_a_pickle_whatever_the_weights_sum_to(mixed):
    batches = mixed().repeat(60)
    list(islice(batches, 50))
    state, copy = json.loads(json.dumps(batches.state())), pickle.loads(pickle.dumps(batches))
    resumed = mixed({"code": 1, "books": 3, "web": 6}).resume(state)
    assert ids(resumed).tolist() == ids(copy).tolist() == ids(batches).tolist()


def test_the_state_of_another_mix_or_of_none_is_refused(mixed, feed_of):
    feeds = [mixed(), mixed("equal"), feed_of(TABLE, batch_size=64)]
    for saved, feed in [(0, 1), (0, 2), (2, 0)]:
        with pytest.raises(ConfigError, match="another order: mix was"):
            feeds[feed].resume(feeds[saved].epoch().state())


@pytest.mark.parametrize(
    ("values", "keys"),
    [
        ([-1, 7], [-1, np.int64(7)]),
        ([-1, 7], ["-1", "7"]),
        ([False, True], [False, True]),
        ([False, True], ["false", "True"]),
        (["2020", "true"], [2020, True]),
        (pa.array(["a", "b"]).dictionary_encode(), ["a", "b"]),
    ],
)
def test_keys_are_read_as_the_columns_type(feed_of, values, keys):
    mix = {"by": "y", "weights": dict(zip(keys, [1, 3], strict=True))}
    feed = feed_of({"id": [0, 1], "y": values}, mix=mix, batch_size=2, columns=["id"])
    assert Counter(ids(feed.repeat(4)).ravel()) == {0: 2, 1: 6}


@pytest.mark.parametrize(
    ("weights", "options", "message"),
    [
        (WEIGHTS | {"news": 0}, {}, "names 'news', which no row has.*'books', 'code', 'web'"),
        ({"web": 1}, {}, "no weight for 'books', 'code' of column 'origin'"),
        (WEIGHTS | {"web": -1}, {}, "gives 'web' -1"),
        (WEIGHTS | {"web": float("nan")}, {}, "gives 'web' nan"),
        (WEIGHTS | {"web": "1"}, {}, "gives 'web' '1'"),
        ({1: 1, "1": 2}, {}, "names '1' twice"),
        (dict.fromkeys(WEIGHTS, 0), {}, "leaves no rows"),
        ("even", {}, "or 'equal'"),
        (WEIGHTS, {"drop_remainder": False}, "Leave one of them out"),
        (WEIGHTS, {"shards_at_once": 2}, "cannot keep to `shards_at_once`"),
    ],
)
def test_what_cannot_be_mixed_is_refused(mixed, weights, options, message):
    with pytest.raises(ConfigError, match=message):
        mixed(weights, **options)


@pytest.mark.parametrize(
    ("mix", "error", "message"),
    [
        ("y", ConfigError, "a mapping of `by` and `weights`"),
        ({"by": "z", "weights": "equal"}, ConfigError, "mix.by names 'z'. Choose from"),
        ({"by": "x", "weights": "equal"}, ConfigError, "which is double"),
        ({"by": "y", "weights": "equal"}, DataError, "'y', which is null in row 2"),
    ],
)
def test_a_column_that_does_not_divide_the_rows_is_refused(feed_of, mix, error, message):
    with pytest.raises(error, match=message):
        feed_of({"x": [0.5] * 3, "y": ["a", "b", None]}, [1], mix=mix)


def test_stored_rows_are_mixed_by_a_column_that_is_not_fed_and_dropped_rows_do_not_count(project):
    project.data([{"id": n, "y": ["a", "b", "b", None][n % 4]} for n in range(40)])
    project.configure(stages=[{"name": "known", "where": "y is not null"}]).materialize()
    data = shardline.open_dataset(project.root / "pipeline.yaml")
    mix = {"by": "y", "weights": {"a": 2, "b": 1}}
    feed = pickle.loads(pickle.dumps(data.feed(30, mix=mix, columns=["id"])))
    (batch,) = feed.epoch(0)
    assert list(batch) == ["id"]
    assert sorted(batch["id"][batch["id"] % 4 == 0]) == sorted([*range(0, 40, 4)] * 2)
    with pytest.raises(ConfigError, match="`mix` needs `feed`"):
        data.tfrecord_feed(mix=mix)


@pytest.mark.slow
@pytest.mark.parametrize(("library", "method"), [("tensorflow", "to_tf"), ("torch", "to_torch")])
def test_each_pass_of_a_framework_goes_on_with_the_mix(mixed, library, method):
    pytest.importorskip(library)
    feed = mixed()
    batches = getattr(feed, method)(0, 40)
    passes = [batch["id"].numpy() for _ in range(2) for batch in batches]
    assert (np.array(passes) == ids(feed.repeat(56, start=40))).all()


def test_the_sources_of_a_concat_are_mixed_by_its_label(project):
    project.data([{"id": n} for n in range(50)], [{"id": n} for n in range(50, 60)])
    del project.settings["source"]
    files = {"web": "in/000.jsonl", "books": "in/001.jsonl"}
    project.configure(
        sources={name: {"splits": {"train": path}} for name, path in files.items()},
        stages=[{"name": "all", "concat": list(files), "label": "origin"}],
    ).materialize()
    feed = project.open().feed(10, mix={"by": "origin", "weights": {"web": 0.7, "books": 0.3}})
    for batch in feed.epoch(0):
        assert Counter(batch["origin"]) == {"web": 7, "books": 3}
        assert ((batch["id"] < 50) == (batch["origin"] == "web")).all()
    assert feed.repeats == pytest.approx({"web": 0.84, "books": 1.8})
