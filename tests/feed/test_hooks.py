import threading
import time

import numpy as np
import pyarrow as pa
import pytest

from shardline.errors import ConfigError, DataError

TABLE = {
    "id": np.arange(22),
    "tokens": pa.array([[i] * (i % 4) for i in range(22)], pa.list_(pa.int32())),
    "meta": [{"n": i} if i % 5 else None for i in range(22)],
}
IDS = {"id": np.arange(200)}


class MishapError(Exception):
    pass


def noise(batch, rng):
    return {**batch, "noise": rng.random(len(batch["id"]))}


def noises(batches):
    return [tuple(batch["noise"]) for batch in batches]


@pytest.mark.parametrize("window", [None, 8])
def test_collate_gets_unpadded_rows_and_python_values(feed_of, window):
    def collate(batch):
        for i, tokens, meta in zip(batch["id"], batch["tokens"], batch["meta"], strict=True):
            np.testing.assert_array_equal(tokens, np.full(i % 4, i, np.int32), strict=True)
            assert meta == TABLE["meta"][i]
        return {"name": [f"row {i}" for i in batch["id"]]}

    options = {"batch_size": 4, "drop_remainder": False, "window": window}
    batches = list(feed_of(TABLE, [7], collate=collate, **options).epoch())
    assert {tuple(batch) for batch in batches} == {("name", "valid")}
    assert sorted(name for b in batches for name in b["name"]) == sorted(
        f"row {i}" for i in range(22)
    )


def test_augment_differs_by_seed_epoch_step_and_rank_and_repeats_on_resume(feed_of):
    options = {"batch_size": 40, "world_size": 2, "shuffle": False, "augment": noise}
    feeds = [feed_of(IDS, seed=seed, rank=rank, **options) for seed in (0, 1) for rank in (0, 1)]
    assert len({drawn for feed in feeds for drawn in noises(feed.repeat(15))}) == 4 * 15
    assert noises(feeds[1].epoch(2, start_step=3)) == noises(feeds[1].repeat(15))[13:]


def test_valid_survives_both_hooks(feed_of):
    hooks = {"collate": lambda b: {"x": b["id"]}, "augment": lambda b, _: {"y": b["x"] / 2}}
    options = {"batch_size": 8, "rank": 1, "world_size": 2, "shuffle": False}
    *_, last = feed_of(TABLE, drop_remainder=False, **options, **hooks).epoch()
    assert last["y"][last["valid"]].tolist() == [10, 10.5]


@pytest.mark.parametrize(("prefetch", "threaded"), [(None, True), (0, False)])
def test_a_slow_hook_is_spread_over_threads_in_order(feed_of, prefetch, threaded):
    inside, at_once = set(), []

    def slow(batch, rng):
        inside.add(threading.get_ident())
        time.sleep(0.003 + rng.random() * 0.01)
        at_once.append(len(inside))
        inside.remove(threading.get_ident())
        return noise(batch, rng)

    before = set(threading.enumerate())
    batches = feed_of(IDS, batch_size=10, shuffle=False, augment=slow, prefetch=prefetch).epoch()
    assert np.concatenate([batch["id"] for batch in batches]).tolist() == list(range(200))
    assert (max(at_once) > 1) == threaded
    assert set(threading.enumerate()) <= before


@pytest.mark.parametrize("seconds", [0, 0.002])
@pytest.mark.parametrize(
    ("raised", "seen"), [(MishapError, MishapError), (StopIteration, RuntimeError)]
)
def test_a_hooks_error_comes_in_place_of_its_batch(feed_of, seconds, raised, seen):
    def augment(batch, _):
        time.sleep(seconds)
        if batch["id"][0] == 110:
            raise raised
        return batch

    batches = feed_of(IDS, batch_size=10, shuffle=False, augment=augment).epoch()
    with pytest.raises(seen):
        list(batches)
    assert batches.state()["step"] == 11


@pytest.mark.parametrize(
    ("collate", "message"),
    [
        (lambda batch: None, "collate returned NoneType"),
        (lambda batch: {"x": batch["tokens"]}, "different shapes in column 'x'"),
        (lambda batch: {"x": batch["id"][:1]}, "changed the number of rows"),
    ],
)
def test_a_result_that_is_no_batch_is_refused(feed_of, collate, message):
    with pytest.raises(DataError, match=message):
        list(feed_of(TABLE, batch_size=8, drop_remainder=False, collate=collate).epoch())


def test_augment_tf_is_never_skipped_in_silence(feed_of):
    feed = feed_of(IDS, augment_tf=lambda batch, _: batch)
    for output in (feed.epoch, feed.to_torch, lambda: feed.repeat(1)):
        with pytest.raises(ConfigError, match="only inside `to_tf`"):
            output()


def test_timing_books_the_latest_pass_to_each_kind_of_work(feed_of):
    def pause(seconds):
        return lambda batch, *_: time.sleep(seconds) or batch

    hooks = {"collate": pause(0.002), "augment": pause(0.004)}
    feed = feed_of(IDS, batch_size=45, drop_remainder=False, prefetch=0, **hooks)
    list(feed.epoch(0))
    for _ in feed.epoch(1):
        time.sleep(0.005)
    timing = feed.timing
    assert timing.rows == 200
    assert timing.collate >= 0.01
    assert timing.augment >= 0.02
    assert min(timing.read, timing.gather) > 0
    assert timing.read + timing.gather + timing.collate + timing.augment <= timing.waiting
    assert timing.waiting <= timing.seconds - 0.02
    assert 0.006 <= timing.starting < timing.waiting
